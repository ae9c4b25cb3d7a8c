"""Every option, declared once."""

from typing import Literal

from pydantic import Field

from igl_dist.config.conv import ConvOptions
from igl_dist.config.data import DataOptions
from igl_dist.config.direct import DirectOptions, GraphOptions
from igl_dist.config.job import JobOptions
from igl_dist.config.section import Section
from igl_dist.config.training import AugmentOptions, LossOptions, ModelOptions, SearchOptions, StopOptions


class Config(Section):
    format: Literal[1] = Field(1, description="Version of the config format.")
    seed: int = Field(0, ge=0, lt=1 << 63, description="Decides every random choice.")
    data: DataOptions = DataOptions()
    model: ModelOptions = ModelOptions()
    graph: GraphOptions = GraphOptions()
    conv: ConvOptions = ConvOptions()
    loss: LossOptions = LossOptions()
    augment: AugmentOptions = AugmentOptions()
    search: SearchOptions = SearchOptions()
    direct: DirectOptions = DirectOptions()
    stop: StopOptions = StopOptions()
    job: JobOptions = JobOptions()
