"""Fixture poses as callers give them."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError, unknown
from libero_mjx.scene.layout import layout_of, middle_fixture_poses

# `{fixture: (position, wxyz)}`, or an array like `State.fixture_poses`.
FixturePoses = Mapping[str, tuple[Any, Any]] | Any | None


def fixture_array(spec: TaskSpec, poses: FixturePoses) -> jax.Array:
    """One row for each fixture. A fixture that is left out stands in the middle of its region."""
    names = layout_of(spec).fixture_names
    if poses is not None and not isinstance(poses, Mapping):
        array = jnp.asarray(poses, jnp.float32)
        if array.shape != (len(names), 7):
            raise InvalidValueError(
                f"fixture_poses must have shape ({len(names)}, 7), for {list(names)}, "
                f"not {array.shape}."
            )
        return array
    array = jnp.asarray(middle_fixture_poses(spec), jnp.float32)
    for name, pose in (poses or {}).items():
        if name not in names:
            raise unknown("fixture", str(name), names)
        parts = [jnp.asarray(part, jnp.float32) for part in pose]
        if [part.shape for part in parts] != [(3,), (4,)]:
            raise InvalidValueError(
                f"The pose of {name} must be (position, wxyz): 3 and 4 numbers."
            )
        array = array.at[names.index(name)].set(jnp.concatenate(parts))
    return array
