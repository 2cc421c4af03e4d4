"""The envs."""

from libero.libero.envs.base_object import OBJECTS_DICT
from libero.libero.envs.env_wrapper import (
    ControlEnv,
    DemoRenderEnv,
    OffScreenRenderEnv,
    SegmentationRenderEnv,
)
from libero.libero.envs.problems import TASK_MAPPING
from libero.libero.envs.venv import DummyVectorEnv, SubprocVectorEnv

__all__ = [
    "OBJECTS_DICT",
    "TASK_MAPPING",
    "ControlEnv",
    "DemoRenderEnv",
    "DummyVectorEnv",
    "OffScreenRenderEnv",
    "SegmentationRenderEnv",
    "SubprocVectorEnv",
]
