"""Shared trees."""

from igl_dist.config.section import Section


class ConvOptions(Section):
    pass
