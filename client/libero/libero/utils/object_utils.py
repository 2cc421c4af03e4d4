"""The regions that objects have of their own, such as a cabinet's `top_region`."""

from __future__ import annotations

from typing import Iterable

from libero.libero._host import backend
from libero.libero.envs._object_classes import send_classes


def get_affordance_regions(objects: Iterable[str], verbose: bool = False) -> dict[str, list[str]]:
    """For each of these categories that has any."""
    send_classes(categories := list(objects))
    return backend().regions_of(categories)
