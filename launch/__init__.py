"""Starts `igl` on the machines that a cluster file describes."""

from .cluster import Cluster
from .loading import example_names, example_text, load_cluster
from .starting import launch, preview

__all__ = ["Cluster", "example_names", "example_text", "launch", "load_cluster", "preview"]
