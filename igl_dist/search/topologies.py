"""Which search serves a config."""

from igl_dist.config import Config
from igl_dist.errors import InputError
from igl_dist.search.forest import ForestSearch
from igl_dist.search.search import Search


def search_for(config: Config) -> type[Search]:
    if (config.graph.file or config.graph.nodes) and config.model.topology != "graph":
        raise InputError(f"a graph of your own needs model.topology graph, not {config.model.topology}")
    if config.model.topology == "conv":
        from igl_dist.search.conv import ConvSearch

        return ConvSearch
    if config.model.topology != "forest" or config.search.evaluator == "direct":
        from igl_dist.search.direct import DirectSearch

        return DirectSearch
    return ForestSearch
