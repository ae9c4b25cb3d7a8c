"""Which search serves a config, and which options that search reads."""

from igl_dist.config import Config
from igl_dist.config.loading import flatten, options
from igl_dist.errors import InputError
from igl_dist.search.forest import ForestSearch
from igl_dist.search.moves import rewirings_of
from igl_dist.search.search import Search


def uses_chains(config: Config) -> bool:
    topology = config.model.topology
    return topology in ("layered", "graph") or (topology == "forest" and config.search.evaluator == "direct")


def search_for(config: Config) -> type[Search]:
    if config.model.topology == "conv":
        from igl_dist.search.conv import ConvSearch

        return ConvSearch
    if uses_chains(config):
        from igl_dist.search.direct import DirectSearch

        return DirectSearch
    return ForestSearch


def check_relevance(config: Config) -> None:
    """Refuse a changed option of another model: it would have no effect, which is probably a mistake.

    The `model` and `search` tables are spared, since presets and shape defaults fill them for any model.
    """
    topology, chains = config.model.topology, uses_chains(config)
    own_graph = ("graph.file", "graph.nodes", "graph.outputs")
    direct = "model.topology layered or graph, or a forest with search.evaluator direct"
    scopes = (
        (("conv.",), topology == "conv", f"model.topology conv, not {topology}"),
        (("graph.layers", "graph.width"), topology == "layered", f"model.topology layered, not {topology}"),
        (own_graph, topology == "graph", f"model.topology graph, not {topology}"),
        (("direct.", "graph.start"), chains, direct),
    )
    for key, value in flatten(config.model_dump()).items():
        for prefixes, is_read, needs in scopes:
            if not is_read and key.startswith(prefixes) and value != options()[key].default:
                raise InputError(f"{key} needs {needs}")
    if chains and not config.search.rewirings and rewirings_of(config):
        raise InputError("search.rewirings 0 does not fix this model's wiring; set direct.rewirings to 0")
