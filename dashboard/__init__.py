"""The live dashboard. It only reads run folders, and imports neither CuPy nor MPI."""

from .beside import start_beside
from .server import serve

__all__ = ["serve", "start_beside"]
