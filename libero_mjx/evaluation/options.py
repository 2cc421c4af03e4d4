"""The options of `evaluate` and the studies. A field here is a keyword, a check and a flag."""

import dataclasses
import difflib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from libero_mjx._util.names import ENGINES, RENDERERS
from libero_mjx.bddl.spec import LANGUAGES
from libero_mjx.control.settings import CONTROLLERS
from libero_mjx.errors import InvalidTypeError, InvalidValueError, unknown, whole_number
from libero_mjx.protocols import IMAGE_CONVENTIONS, PROTOCOLS, STARTS

if TYPE_CHECKING:  # the commands read this table without loading JAX
    import jax

    from libero_mjx.state import State

_KINDS: dict[str, tuple[Any, str]] = {
    "path": (str | os.PathLike, "a path"),
    "program": (str | os.PathLike, "a path"),
    "paths": (Iterable | os.PathLike, "paths, or parameters by name"),
    "numbers": (Iterable, "a list of numbers"),
    "text": (str, "text"),
    "switch": (bool, "True or False"),
    "function": (Callable, "a function"),
}


def _option(
    kind: str | range | Iterable[str],
    help: str | None,
    default: object = None,
    *,
    recorded: bool = False,
) -> Any:
    """One row of the table.

    Args:
        kind: A key of `_KINDS`, a range of whole numbers, or the names to choose from. With any
            other word, the code that uses the value checks it.
        help: For its flag. It has none without this.
        recorded: The value goes into the run's settings, so a run resumes only with the same.
    """
    kind = kind if isinstance(kind, str | range) else tuple(kind)
    return dataclasses.field(
        default=default, metadata={"kind": kind, "help": help, "recorded": recorded}
    )


_FROM_0, _FROM_1 = range(2**31), range(1, 2**31)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """See docs/evaluation.md. None leaves a choice to the protocol or the policy.

    An option that is named as a field of `Protocol`, or of the engine's or the controller's
    settings, overrides that field.
    """

    checkpoints: Mapping[str, Any] | Sequence[str | Path] | str | Path | None = _option(
        "paths", "parameters of a JAX policy; several are swept together"
    )
    policy_name: str | None = _option("text", "for the results; give each served model its own")
    policy_python: str | Path | None = _option("program", "another Python, which runs the function")
    absolute: bool = _option("switch", "actions are targets, and not moves", False)
    policy_seed: int = _option(_FROM_0, "of a JAX policy's keys", 0, recorded=True)
    cameras: bool | str | Sequence[str] | None = _option(
        "cameras", "pictures for a function; default: both"
    )
    restore_image: "Callable[[jax.Array], jax.Array] | None" = _option(
        "function", None, recorded=True
    )
    randomise: "Callable[[State, jax.Array], State] | None" = _option(
        "function", None, recorded=True
    )

    protocol: str | None = _option(PROTOCOLS, "default: a study's own, a server's, or upstream")
    episodes: int | None = _option(range(1, 1_000_001), "for each task")
    seeds: Sequence[int] | None = _option("numbers", "of the episodes, such as 0,3,7")
    max_steps: int | None = _option(_FROM_1, "in place of the protocol's limit")
    settle_steps: int | None = _option(_FROM_0, "in place of the protocol's")
    starts: str | None = _option(STARTS, "in place of the protocol's")
    bundle_root: str | Path | None = _option("path", "a folder of starts of your own")
    language: str | None = _option(LANGUAGES, "of the prompt; default: the suite's own")
    actions_per_query: int | None = _option(_FROM_1, "how many of each chunk are run")
    image_size: int | None = _option(_FROM_1, "in place of the protocol's")
    image_convention: str | None = _option(IMAGE_CONVENTIONS, "in place of the protocol's")

    controller: str | None = _option(CONTROLLERS, "default: osc_pose")
    control_freq: float | None = _option("number", "steps in a second; default: 20")

    renderer: str | None = _option(RENDERERS, "default: opengl under a published protocol")
    engine: str | None = _option(ENGINES, "default: auto")
    max_contacts: int | None = _option(range(1, 100_001), "contacts to make room for in each env")
    num_threads: int | None = _option(range(1, 4097), "of fused, cpu and raster")
    deterministic: bool | None = _option("engine's", None)
    batch_size: int | None = _option(_FROM_1, "envs at a time")

    output: str | Path | None = _option("path", "a folder for the results; a run there resumes")
    same_policy: bool = _option("switch", "resume although the policy looks different", False)
    videos: int = _option(_FROM_0, "tasks with a success, and with a failure, to film", 50)
    shard: tuple[int, int] | None = _option("shard", "run part I of N, counted from 0")
    ray_workers: int | None = _option(_FROM_1, "run on a Ray cluster")
    progress: bool = _option("flag", None, False)

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> "Options":
        names = [field.name for field in dataclasses.fields(cls)]
        if "extra_obs" in arguments:
            raise InvalidTypeError("Give extra_obs to make or make_suite, and evaluate that env.")
        for name in arguments.keys() - names:
            near = difflib.get_close_matches(name, names, n=1, cutoff=0)
            raise InvalidTypeError(f"Unknown argument {name!r}. Did you mean {near[0]!r}?")
        return cls(**{name: value for name, value in arguments.items() if value is not None})

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if (value := getattr(self, field.name)) is not None:
                _check(field.name, field.metadata["kind"], value)
        if self.seeds is not None and self.episodes is not None:
            raise InvalidValueError("Give either the number of episodes or their seeds, not both.")

    def overrides_of(self, settings: object) -> dict[str, Any]:
        """The options that were given, and that are named as one of its fields."""
        return {k: v for k, v in vars(self).items() if v is not None and k in vars(settings)}

    def recorded(self) -> dict[str, object]:
        """A function goes by its name. The fingerprint holds its code."""
        fields = (field.name for field in dataclasses.fields(self) if field.metadata["recorded"])
        values = {name: getattr(self, name) for name in fields}
        return {
            name: getattr(value, "__name__", type(value).__name__) if callable(value) else value
            for name, value in values.items()
        }


def _check(name: str, kind: str | range | tuple[str, ...], value: object) -> None:
    match kind, value:
        case range(), _:
            whole_number(name, value, kind.start, kind.stop - 1)
        case tuple(), _ if value not in kind:
            raise unknown(name.replace("_", " "), value, kind)
        case "shard", (index, count) if index in range(whole_number("The number of shards", count)):
            pass
        case "shard", _:
            raise InvalidValueError(f"A shard is (i, n) with i from 0 to n - 1, not {value!r}.")
        case str(), _ if kind in _KINDS and not isinstance(value, _KINDS[kind][0]):
            raise InvalidTypeError(f"{name} must be {_KINDS[kind][1]}, not {value!r}.")
