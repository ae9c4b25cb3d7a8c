"""The whole config: the shared options, and what each registered family adds."""

from typing import Any, Literal

from pydantic import Field, create_model

from igl_dist.config import Config
from igl_dist.config.training import ModelOptions
from igl_dist.families import FAMILIES

_topologies: Any = Literal[tuple(name for family in FAMILIES for name in family.topologies)]
_tables: dict[str, Any] = {table.name: (table, table()) for family in FAMILIES for table in family.tables}


class AnyModelOptions(ModelOptions):
    topology: _topologies = Field(
        "forest",
        description="Trees, layers with fan-out, the graph in `graph.file`, shared trees, "
        "cascades of gates, or a stack of layers for pictures and speech. Unset, the data's shape decides.",
    )


WholeConfig: type[Config] = create_model(
    "WholeConfig", __base__=Config, model=(AnyModelOptions, AnyModelOptions()), **_tables
)
