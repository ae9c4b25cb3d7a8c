"""Scaling studies: what `igl scale` does."""

from igl_dist.scaling.links import Fabric, Link
from igl_dist.scaling.planning import scale
from igl_dist.scaling.report import Report

__all__ = ["Fabric", "Link", "Report", "scale"]
