"""How a job runs. None of these changes the model."""

from igl_dist.config.section import Section


class JobOptions(Section):
    pass
