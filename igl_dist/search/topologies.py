"""Which search serves a config."""

from igl_dist.config import Config
from igl_dist.search.forest import ForestSearch
from igl_dist.search.search import Search


def search_for(config: Config) -> type[Search]:
    return ForestSearch
