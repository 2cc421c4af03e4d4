"""The options that `evaluate` and the studies share."""

import dataclasses
import difflib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax

from libero_mjx.errors import (
    InvalidTypeError,
    InvalidValueError,
    unknown,
    whole_number,
)
from libero_mjx.names import RENDERERS
from libero_mjx.protocols import IMAGE_CONVENTIONS, STARTS

_LANGUAGES = ("file_name", "bddl")
_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("output", "bundle_root"), (str | os.PathLike, "a path")),
    "seeds": (Iterable, "a list of numbers"),
    "checkpoints": (Iterable | os.PathLike, "paths, or parameters by name"),
    "policy_name": (str, "text"),
    "same_policy": (bool, "True or False"),
    "restore_image": (Callable, "a function"),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """See docs/evaluation.md. None leaves a choice to the protocol or the policy."""

    protocol: str | None = None
    episodes: int | None = None
    seeds: Sequence[int] | None = None
    max_steps: int | None = None
    settle_steps: int | None = None
    starts: str | None = None
    bundle_root: str | Path | None = None
    language: str = "file_name"

    checkpoints: Mapping[str, Any] | Sequence[str | Path] | str | Path | None = None
    policy_name: str | None = None
    policy_seed: int = 0
    actions_per_query: int | None = None
    cameras: bool | str | Sequence[str] | None = None
    image_size: int | None = None
    image_convention: str | None = None
    restore_image: Callable[[jax.Array], jax.Array] | None = None
    renderer: str = "auto"

    engine: str = "auto"
    max_contacts: int | None = None
    num_threads: int | None = None
    deterministic: bool = False
    batch_size: int | None = None

    output: str | Path | None = None
    same_policy: bool = False
    shard: tuple[int, int] | None = None
    ray_workers: int | None = None
    videos: int = 4
    progress: bool = False

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> "Options":
        names = [field.name for field in dataclasses.fields(cls)]
        for name in arguments.keys() - names:
            near = difflib.get_close_matches(name, names, n=1, cutoff=0)
            raise InvalidTypeError(f"Unknown argument {name!r}. Did you mean {near[0]!r}?")
        return cls(**{name: value for name, value in arguments.items() if value is not None})

    def __post_init__(self) -> None:
        for name, (kind, wanted) in _TYPES.items():
            if not isinstance(value := getattr(self, name), kind | None):
                raise InvalidTypeError(f"{name} must be {wanted}, not {value!r}.")
        least = dict.fromkeys(("settle_steps", "policy_seed", "videos"), 0)
        most = {"episodes": 1_000_000}
        counts = ("episodes", "max_steps", "actions_per_query", "batch_size", "ray_workers")
        for name in (*least, *counts):
            if (value := getattr(self, name)) is not None:
                whole_number(name, value, least.get(name, 1), most.get(name, 2**31 - 1))
        choices = {"starts": STARTS, "language": _LANGUAGES, "renderer": RENDERERS}
        for name, valid in (choices | {"image_convention": tuple(IMAGE_CONVENTIONS)}).items():
            if getattr(self, name) not in (None, *valid):
                raise unknown(name.replace("_", " "), getattr(self, name), valid)
        if self.seeds is not None and self.episodes is not None:
            raise InvalidValueError("Give either the number of episodes or their seeds, not both.")
        match self.shard:
            case None:
                pass
            case (index, count) if index in range(whole_number("The number of shards", count)):
                pass
            case _:
                raise InvalidValueError(
                    f"A shard is (i, n) with i from 0 to n - 1, not {self.shard!r}."
                )
