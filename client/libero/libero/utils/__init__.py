"""Upstream's helpers."""

from libero.libero import get_libero_path

__all__ = ["get_libero_path"]
