"""Upstream's helpers."""

from libero.libero import get_libero_path
from libero.libero._errors import uncovered_names

__all__ = ["get_libero_path"]
__getattr__ = uncovered_names(__name__)
