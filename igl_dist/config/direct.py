"""General graphs and the direct evaluator."""

from igl_dist.config.section import Section


class GraphOptions(Section):
    pass


class DirectOptions(Section):
    pass
