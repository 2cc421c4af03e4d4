"""A `State`, or a batch of them, as a file that gives back the same bits."""

import dataclasses
import os
import warnings
from pathlib import Path

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from libero_mjx._util.archives import npz_bytes, read_npz
from libero_mjx._util.files import write_atomically
from libero_mjx.errors import InvalidTypeError, InvalidValueError
from libero_mjx.sim.settings import BEHAVIOUR_VERSIONS
from libero_mjx.state import State, upgraded
from libero_mjx.variation import Variation

# 2 had no `joint_torques`. 1 had no `fault_cause` either, and only a varied state had factors.
FORMAT_VERSION = 3
BEHAVIOUR_VERSION = BEHAVIOUR_VERSIONS["fused"]  # a state does not say which engine made it
MAX_BYTES = 16 << 30


def save_snapshot(path: str | os.PathLike[str], state: State) -> None:
    """Writes a state, or a batch with any leading axes, as a NumPy archive: whole or not at all."""
    if not isinstance(state, State):
        raise InvalidTypeError(
            f"save_snapshot takes a path and then a State, not {type(state).__name__}."
        )
    arrays: dict[str, ArrayLike] = {
        "format_version": FORMAT_VERSION,
        "behaviour_version": BEHAVIOUR_VERSION,
    }
    arrays |= {name: x for name, x in vars(state).items() if name != "obs" and x is not None}
    arrays["variation"] = state.variation.values
    observed = {f"obs/{name}": value for name, value in sorted(state.obs.items())}
    write_atomically(Path(path).expanduser(), npz_bytes(arrays | observed))


def load_snapshot(path: str | os.PathLike[str]) -> State:
    """Reads the state that `save_snapshot` wrote. Step it in an env of the same task, or tasks."""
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
    batch = arrays["steps"].shape if "steps" in arrays else ()
    for key, array in arrays.items():
        if array.dtype.kind not in "biuf" or array.shape[: len(batch)] != batch:
            raise InvalidValueError(
                f"{path}: {key!r} must be numbers with the leading axes {batch}, "
                f"not {array.dtype} {array.shape}."
            )
    fields: dict[str, object] = {key: x for key, x in arrays.items() if not key.startswith("obs/")}
    fields["obs"] = {key.removeprefix("obs/"): x for key, x in arrays.items() if key not in fields}
    if "variation" in arrays:
        fields["variation"] = Variation(jnp.asarray(arrays["variation"]))
    try:
        fields = upgraded(fields)
    except (IndexError, KeyError, ValueError) as error:
        raise InvalidValueError(f"{path} has arrays that do not fit each other: {error}.") from None
    names = {field.name for field in dataclasses.fields(State)}
    if odd := names ^ fields.keys():
        has = "lacks the" if min(odd) in names else "has the unknown"
        raise InvalidValueError(f"{path} {has} key {min(odd)!r}.")
    return State(**jax.tree.map(jnp.asarray, fields))
