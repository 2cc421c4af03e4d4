"""Policies that run outside the compiled program, on batches of NumPy arrays."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from libero_mjx.control.controller import ACTION_SIZE
from libero_mjx.errors import InvalidValueError, users_code

Observations = dict[str, Any]
# For each env, a chunk of actions or why there is none.
Answers = list[np.ndarray | str]
# Takes a batch and how many actions are wanted of each chunk. Its result waits for the answers.
Ask = Callable[[Observations, int | None], Callable[[], Answers]]


class HostPolicy:
    """This is the type of both `OpenPiPolicy` and `Gr00tPolicy`. Do not subclass it."""

    name: str
    cameras: Sequence[str] = ()
    # What a server's model was trained on, which holds under any protocol.
    protocol: str | None = None
    # Batches in turn: while one waits for its answers, the other is simulated.
    batches_in_flight = 1

    def connect(self, action_size: int = ACTION_SIZE) -> contextlib.AbstractContextManager[Ask]:
        """Gives the function that asks for actions, for one run. Only the evaluation calls this."""
        raise NotImplementedError

    def greetings(self) -> list[Any]:
        """Gives the metadata of each server that answers."""
        return []


class CallablePolicy(HostPolicy):
    def __init__(self, function: Callable[[Observations], Any], name: str) -> None:
        self.function = function
        self.name = name

    @contextlib.contextmanager
    def connect(self, action_size: int = ACTION_SIZE) -> Iterator[Ask]:
        def ask(observations: Observations, wanted: int | None) -> Callable[[], Answers]:
            count = len(observations["steps"])
            with users_code():
                result = self.function(observations)
            chunks = self._chunks(result, count, action_size)
            return lambda: list(chunks)

        yield ask

    def _chunks(self, result: Any, count: int, size: int) -> np.ndarray:
        if hasattr(result, "detach"):  # a PyTorch tensor
            result = result.detach().float().cpu()
        try:
            with np.errstate(over="ignore"):
                actions = np.asarray(result).astype(np.float32)
        except (TypeError, ValueError):
            actions = np.zeros((), np.float32)
        chunks = actions[:, None] if actions.ndim == 2 else actions
        if chunks.shape[::2] != (count, size) or chunks.ndim != 3 or not chunks.size:
            given = actions.shape if actions.ndim else type(result).__name__
            raise InvalidValueError(
                f"The policy {self.name} was asked about {count} envs, so it must return actions "
                f"of shape ({count}, {size}) or ({count}, H, {size}), not {given}."
            )
        return chunks


def state_vector(observations: Observations) -> np.ndarray:
    """The hand's position and axis-angle, and both fingers: what VLA models call the state."""
    turn = axis_angle(observations["eef_quat"])
    return np.hstack([observations["eef_pos"], turn, observations["gripper_joint_pos"]])


def axis_angle(xyzw: Any) -> np.ndarray:
    """The sign of w is kept, as in robosuite: the home pose is near pi, where it would flip."""
    xyz, w = np.split(np.asarray(xyzw, np.float64), [3], axis=-1)
    w = np.clip(w, -1, 1)
    sine = np.sqrt(1 - w**2)
    return np.divide(xyz * 2 * np.arccos(w), sine, out=np.zeros_like(xyz), where=sine > 0)
