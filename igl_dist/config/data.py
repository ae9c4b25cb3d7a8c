"""How files are read, split and encoded."""

from igl_dist.config.section import Section


class DataOptions(Section):
    pass
