"""LIBERO-CF-Mini's four branches from a batch of starts, with its metrics and its checks."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from libero_mjx._jax.tables import PyTree, take
from libero_mjx.env.base import BaseEnv
from libero_mjx.policies.host import axis_angle
from libero_mjx.protocols import HOLD_OPEN, get_protocol
from libero_mjx.sim.object_state import object_state
from libero_mjx.state import State
from libero_mjx.studies.counterfactual.branching import futures

RESTORE_TRIALS = 2
# The experiment does its own waiting, from starts that are corrected to land as upstream's do.
PROTOCOL: Any = dataclasses.replace(get_protocol("raw"), corrects_starts=True)


class Branch(NamedTuple):
    branch_id: str
    action_family: str
    action: tuple[float, ...]


BRANCHES = (
    Branch("noop", "no-op", HOLD_OPEN),
    Branch("move-x-positive", "directional-positive-x", (0.5, *HOLD_OPEN[1:])),
    Branch("move-x-negative", "directional-negative-x", (-0.5, *HOLD_OPEN[1:])),
    Branch("gripper-close", "gripper-close", (*HOLD_OPEN[:6], 1.0)),
)


class Futures(NamedTuple):
    states: State  # (starts, branches, 1 + horizon), in NumPy; step 0 is the restored state
    validation: list[dict[str, Any]]  # one for each start


class Experiment:
    """Waits, branches and checks with one compiled program."""

    def __init__(self, env: BaseEnv, horizon: int) -> None:
        self._program = jax.jit(
            jax.vmap(functools.partial(futures, env.simulator), (0, None, None))
        )
        self._actions = np.repeat(np.float32([[one.action] for one in BRANCHES]), horizon, axis=1)  # type: ignore[arg-type]

    def wait(self, states: State, steps: int) -> State:
        while steps:
            count = min(steps, self._actions.shape[1])
            states = take(self._noop_alone(states, count), np.s_[:, 0, count - 1])
            steps -= count
        return states

    def run(
        self,
        states: State,
        restore: Callable[[], State],
        draw: Callable[[State], PyTree] = lambda _: (),
    ) -> Futures:
        """`restore` reads `states` back from their file, and `draw` draws a batch of states."""
        first, second = (jax.device_get(restore()) for _ in range(RESTORE_TRIALS))
        forward = self._run(first, self._actions)
        backward = take(self._run(second, self._actions[::-1]), np.s_[:, ::-1])
        # From the state that never went through a file.
        again = take(self._noop_alone(states, self._actions.shape[1]), np.s_[:, :1])
        pictures = draw(forward)
        pairs = {
            "restored_initial_state_exact": ((states, states), (first, second)),
            "restored_initial_observation_exact": (
                (first.obs, draw(first)),
                (second.obs, draw(second)),
            ),
            "repeated_branch_exact": (
                take((forward, pictures), np.s_[:, :1]),
                (again, draw(again)),
            ),
            "branch_order_invariant": ((forward, pictures), (backward, draw(backward))),
        }
        errors = {name: _largest_difference(*pair) for name, pair in pairs.items()}
        state_errors = _largest_difference(
            (states, states, take(forward, np.s_[:, :1]), forward), (first, second, again, backward)
        )
        validation = []
        for start, error in enumerate(state_errors.tolist()):
            flags = {name: bool(errors[name][start] == 0) for name in pairs}
            validation.append(
                {"restore_trials": RESTORE_TRIALS, **flags, "max_state_abs_error": error}
                | {"passed": all(flags.values())}
            )

        def with_first(start: np.ndarray, later: np.ndarray) -> np.ndarray:
            return np.concatenate([np.repeat(start[:, None, None], len(BRANCHES), 1), later], 2)

        return Futures(jax.tree.map(with_first, first, forward), validation)

    def _run(self, states: State, actions: np.ndarray) -> State:
        return jax.device_get(self._program(states, actions, np.ones(actions.shape[:2], bool)))

    def _noop_alone(self, states: State, steps: int) -> State:
        is_due = np.zeros(self._actions.shape[:2], bool)
        is_due[0, :steps] = True
        return jax.device_get(self._program(states, self._actions, is_due))


def frames_of(states: State, object_count: int) -> dict[str, np.ndarray]:
    """The numbers in a frame record, with the leading axes of `states`."""
    precise = {key: np.array(x, np.float64) for key, x in states.obs.items() if "rgb" not in key}
    objects = object_state(precise)[..., :object_count, :]
    return {
        "simulation_time_seconds": np.asarray(states.time),
        "eef_position": np.asarray(states.obs["eef_pos"]),
        "eef_axis_angle": axis_angle(states.obs["eef_quat"]),
        "gripper_qpos": np.asarray(states.obs["gripper_joint_pos"]),
        "object_state": objects.reshape(*objects.shape[:-2], 14 * object_count),
        "reward": np.asarray(states.reward),
        "success": np.asarray(states.success),
        "done": np.asarray(states.terminated),
    }


def metrics_of(frames: dict[str, np.ndarray]) -> dict[str, float]:
    """Of one start's frames, whose leading axes are (branches, 1 + horizon)."""

    def separation(values: np.ndarray) -> float:
        pairs = itertools.combinations(values[:, -1].astype(np.float64), 2)
        return float(np.mean([np.linalg.norm(a - b) for a, b in pairs]))

    at_rest = frames["eef_position"][0].astype(np.float64)
    return {
        "mean_final_eef_pairwise_distance": separation(frames["eef_position"]),
        "mean_final_object_pairwise_distance": separation(frames["object_state"]),
        "noop_final_eef_drift": float(np.linalg.norm(at_rest[-1] - at_rest[0])),
        "return_spread": float(np.ptp(frames["reward"][:, 1:].sum(axis=1))),
        "success_rate": float(frames["success"][:, 1:].any(axis=1).mean()),
    }


def _largest_difference(a: PyTree, b: PyTree) -> np.ndarray:
    """For each start. Float64 holds every 32-bit value exactly."""
    return np.max(
        [
            abs(np.subtract(x, y, dtype=np.float64)).reshape(len(x), -1).max(axis=1, initial=0)
            for x, y in zip(jax.tree.leaves(a), jax.tree.leaves(b), strict=True)
        ],
        axis=0,
    )
