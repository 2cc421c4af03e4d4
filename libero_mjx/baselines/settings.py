"""The settings of `train`. A field here is a keyword, a check and a flag. It loads no JAX."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

from libero_mjx._util.names import ENGINES, RENDERERS, camera_names
from libero_mjx.baselines.architecture import POLICIES, SMALL, Architecture
from libero_mjx.errors import InvalidTypeError, InvalidValueError, suggest, unknown, whole_number

ALGORITHMS = {
    "sequential": "Fine-tunes on one task after another",
    "er": "Experience replay, from the first 1,000 windows of each earlier task",
    "agem": "A-GEM, with the same memory",
    "ewc": "Elastic weight consolidation",
    "packnet": "PackNet, which prunes after each task and trains again",
    "multitask": "Learns all tasks at once",
    "skills": "A new network for each task, as in BOSS",
}
# What each size puts in place of the defaults below.
SIZES: dict[str, dict[str, Any]] = {
    "paper": {},
    "small": {
        "epochs": 10,
        "eval_every": 2,
        "learning_rate": 1e-3,
        "image_augmentation": False,
        "max_steps": 200,
    },
}
_FROM_1 = range(1, 2**31)


def _setting(kind: type | range | Sequence[str], default: object, help: str) -> Any:
    return dataclasses.field(default=default, metadata={"kind": kind, "help": help})


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """See docs/baselines.md."""

    policy: str = _setting(tuple(POLICIES), "bc_resnet_t", "default: bc_resnet_t")
    algorithm: str = _setting(tuple(ALGORITHMS), "sequential", "default: sequential")
    size: str = _setting(tuple(SIZES), "paper", "default: paper; small is for a CPU")
    cameras: tuple[str, ...] | None = _setting(list, None, "default: both; for skills, agentview")
    image_size: int | None = _setting(range(16, 1025), None, "of the expert's demonstrations")
    demos_per_task: int | None = _setting(_FROM_1, None, "default: all, or 50 of the expert's")
    epochs: int = _setting(_FROM_1, 50, "for each task")
    batch_size: int = _setting(_FROM_1, 32, "windows in a batch")
    learning_rate: float = _setting(float, 1e-4, "of the first epoch; it falls to a tenth")
    image_augmentation: bool = _setting(bool, True, "colour jitter and random shifts")
    seed: int = _setting(range(2**31), 10000, "of the weights, the batches and the actions")
    eval_every: int = _setting(_FROM_1, 5, "epochs from one evaluation to the next")
    episodes: int = _setting(range(1, 1_000_001), 20, "in each evaluation of a task")
    max_steps: int | None = _setting(_FROM_1, None, "of an episode; default: 600; for skills, 400")
    renderer: str = _setting(RENDERERS, "auto", "default: opengl, or with the expert raster")
    engine: str = _setting(ENGINES, "auto", "of the evaluations")

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        """None takes the default."""
        kinds = {field.name: field.metadata["kind"] for field in dataclasses.fields(cls)}
        for name in arguments.keys() - kinds.keys():
            raise InvalidTypeError(f"Unknown argument {name!r}. {suggest(name, kinds)}")
        given = {k: _checked(k, kinds[k], x) for k, x in arguments.items() if x is not None}
        return cls(**SIZES[given.get("size", "paper")] | given)

    @property
    def protocol(self) -> str:
        return "boss" if self.algorithm == "skills" else "upstream"

    def architecture(self) -> Architecture:
        """Before the demonstrations have had their say."""
        chosen = dict(SMALL) if self.size == "small" else {}
        if self.cameras or self.algorithm == "skills":
            chosen["cameras"] = self.cameras or ("agentview",)
        if self.image_size:
            chosen["image_size"] = self.image_size
        return Architecture(self.policy, **chosen)


def _checked(name: str, kind: type | range | Sequence[str], value: Any) -> Any:
    if isinstance(kind, range):
        return whole_number(name, value, kind.start, kind.stop - 1)
    if kind is list:
        # Upstream takes the cameras in the order of their names.
        if not (names := {camera.removeprefix("robot0_") for camera in camera_names(value)}):
            raise InvalidValueError("A baseline needs at least one camera.")
        return tuple(sorted(names))
    if kind is float:
        if isinstance(value, bool) or not hasattr(value, "__float__") or not 0 < value < math.inf:
            raise InvalidValueError(f"{name} must be a number above 0, not {value!r}.")
        return float(value)
    if kind is bool and not isinstance(value, bool):
        raise InvalidTypeError(f"{name} must be True or False, not {value!r}.")
    if isinstance(kind, tuple):
        # Also as the paper writes them: BC-RESNET-T, A-GEM.
        plain = {choice.replace("_", ""): choice for choice in kind}
        if (found := plain.get(str(value).lower().replace("-", "").replace("_", ""))) is None:
            raise unknown(name, value, kind)
        return found
    return value
