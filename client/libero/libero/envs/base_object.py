"""Object classes of the script's own."""

from __future__ import annotations

import re
from typing import Any

OBJECTS_DICT: dict[str, Any] = {}


def register_object(target_class: Any) -> Any:
    """`LiberoMug2` is the category `libero_mug_2`."""
    OBJECTS_DICT[re.sub(r"(?<=.)([A-Z0-9])", r"_\1", target_class.__name__).lower()] = target_class
    return target_class
