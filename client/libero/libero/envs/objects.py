"""The categories that a task file can name."""

from __future__ import annotations

from typing import Any

from libero.libero.envs.base_object import OBJECTS_DICT, register_object

__all__ = ["OBJECTS_DICT", "get_object_dict", "get_object_fn", "register_object"]


def get_object_dict() -> dict[str, Any]:
    return OBJECTS_DICT


def get_object_fn(category_name: str) -> Any:
    return OBJECTS_DICT[category_name.lower()]
