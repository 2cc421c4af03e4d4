"""The state of one environment."""

import jax
from flax import struct


@struct.dataclass
class State:
    """Everything that decides an episode's future, and what a policy sees of it.

    It is a pytree of plain arrays: copy it, save it, or mix two with `jnp.where`.
    """

    # What the caller reads. These follow from the fields below.
    obs: dict[str, jax.Array]
    goal: jax.Array  # one flag for each predicate of the goal, in the file's order
    success: jax.Array  # the goal holds now
    reward: jax.Array
    terminated: jax.Array  # by success
    truncated: jax.Array  # by the step limit

    fault: jax.Array  # NaN or a full contact buffer; the env stands still until it is reset
    steps: jax.Array  # since settling
    init_id: jax.Array  # -1 after `reset_from`
    task_id: jax.Array  # the position in a suite's tasks

    time: jax.Array
    qpos: jax.Array  # in upstream's joint order
    qvel: jax.Array
    fixture_poses: jax.Array  # (fixtures, 7): position, wxyz

    # The solver's and the controller's memory.
    warm_start: jax.Array
    sleep: jax.Array
    sleep_stamp: jax.Array  # of the poses that `sleep` was found for
    target_rot: jax.Array
    gripper_command: jax.Array
    just_reset: jax.Array


@struct.dataclass
class VariedState(State):
    """A state whose physics `vary` has changed. The factors stay with it through `step`."""

    mass_scale: jax.Array  # one for each object
    friction_scale: jax.Array
