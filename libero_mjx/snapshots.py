"""A `State`, or a batch of them, as a file that gives back the same bits."""

import dataclasses
import os
import warnings
from pathlib import Path
from typing import Any

import jax.numpy as jnp

from libero_mjx.archives import npz_bytes, read_npz
from libero_mjx.errors import InvalidTypeError, InvalidValueError
from libero_mjx.files import write_atomically
from libero_mjx.simulation import BEHAVIOUR_VERSION
from libero_mjx.state import State, VariedState, upgraded

FORMAT_VERSION = 2  # 1 had no `fault_cause`
MAX_BYTES = 16 << 30


def save_snapshot(path: str | os.PathLike[str], state: State) -> None:
    """Writes a state, or a batch with any leading axes, as a NumPy archive: whole or not at all."""
    if not isinstance(state, State):
        raise InvalidTypeError(
            f"save_snapshot takes a path and then a State, not {type(state).__name__}."
        )
    arrays = {"format_version": FORMAT_VERSION, "behaviour_version": BEHAVIOUR_VERSION}
    arrays |= {name: value for name, value in vars(state).items() if name != "obs"}
    observed = {f"obs/{name}": value for name, value in sorted(state.obs.items())}
    write_atomically(Path(path).expanduser(), npz_bytes(arrays | observed))


def load_snapshot(path: str | os.PathLike[str]) -> State:
    """The state that `save_snapshot` wrote. Step it in an env of the same task, or tasks."""
    path = Path(path).expanduser()
    arrays = read_npz(path, max_bytes=MAX_BYTES)
    if "format_version" not in arrays or "behaviour_version" not in arrays:
        raise InvalidValueError(f"{path} is not a snapshot: it has no version.")
    if (version := arrays.pop("format_version").tolist()) not in range(1, FORMAT_VERSION + 1):
        raise InvalidValueError(
            f"{path}: 'format_version' is {version!r}, "
            f"and this release reads 1 to {FORMAT_VERSION}."
        )
    if arrays.pop("behaviour_version").tolist() != BEHAVIOUR_VERSION:
        warnings.warn(
            f"{path} is from a release that simulates differently, so its future may differ.",
            stacklevel=2,
        )
    arrays = upgraded(arrays)
    kind = VariedState if "mass_scale" in arrays else State
    names = {field.name for field in dataclasses.fields(kind)} - {"obs"}
    if odd := names ^ {key for key in arrays if not key.startswith("obs/")}:
        has = "lacks the" if min(odd) in names else "has the unknown"
        raise InvalidValueError(f"{path} {has} key {min(odd)!r}.")
    batch = arrays["steps"].shape
    for key, array in arrays.items():
        if array.dtype.kind not in "biuf" or array.shape[: len(batch)] != batch:
            raise InvalidValueError(
                f"{path}: {key!r} must be numbers with the leading axes {batch}, "
                f"not {array.dtype} {array.shape}."
            )
    fields: dict[str, Any] = {key: jnp.asarray(array) for key, array in arrays.items()}
    obs = {key.removeprefix("obs/"): fields.pop(key) for key in arrays if key not in names}
    return kind(obs=obs, **fields)
