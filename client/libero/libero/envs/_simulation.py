"""One env's state, and the arrays through which a script can write to it.

Upstream's arrays are the simulation's own memory. Ours are plain arrays that are made when a script
first asks for them, and then compared with what they held whenever the state is needed.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from libero.libero._errors import InvalidValueError, not_covered
from libero.libero.envs._task import Snapshot, Task

STATE_FIELDS = ("qpos", "qvel")
# A fixture's pose is in the model upstream, and in the state here.
POSE_FIELDS = {"body_pos": slice(0, 3), "body_quat": slice(3, 7)}
# These change only the pictures.
DRAWN_FIELDS = (
    "cam_pos", "cam_quat", "cam_fovy",
    "light_pos", "light_dir", "light_active", "light_castshadow",
    "light_ambient", "light_diffuse", "light_specular",
    "geom_rgba", "mat_rgba", "mat_specular", "mat_shininess", "mat_reflectance", "mat_emission",
)  # fmt: skip


class Simulation:
    def __init__(self, task: Task) -> None:
        self.task = task
        self._snapshot: Snapshot | None = None
        self._of_state: dict[str, np.ndarray] = {}
        self._of_pictures: dict[str, np.ndarray] = {}
        # An official start brings its own fixtures, but for those that the script has placed.
        self._is_placed = np.zeros(len(task.facts.fixture_bodies), bool)

    @property
    def snapshot(self) -> Snapshot:
        """With all that the script has written. As upstream's, it exists before the first reset."""
        if self._snapshot is None:
            self.sample(np.zeros(2, np.uint32))
        assert self._snapshot is not None
        for name, array in self._of_state.items():
            if not np.array_equal(array, self._value_of(name, self._snapshot)):
                self._take_writes(self._snapshot)
                break
        return self._snapshot

    def read(self, name: str) -> np.ndarray:
        return self.task.read(self.snapshot, name)

    def flat_state(self) -> np.ndarray:
        return self.read("flat_state")

    def array(self, name: str) -> np.ndarray:
        """The one that the script may write to."""
        if name in DRAWN_FIELDS:
            if name not in self._of_pictures:
                self._of_pictures[name] = self.task.constant("model_field", name).copy()
            return self._of_pictures[name]
        if name not in self._of_state:
            self._of_state[name] = self._value_of(name, self.snapshot)
        return self._of_state[name]

    def edits(self) -> dict[str, np.ndarray]:
        """Copies of the model's arrays that the script has changed."""
        return {
            name: array.copy()
            for name, array in self._of_pictures.items()
            if not np.array_equal(array, self.task.constant("model_field", name))
        }

    def undo_edits(self) -> None:
        for name, array in self._of_pictures.items():
            array[...] = self.task.constant("model_field", name)

    def become(self, state: bytes) -> None:
        self._snapshot = snapshot = self.task.snapshot_of(state)
        for name, array in self._of_state.items():
            array[...] = self._value_of(name, snapshot)

    def sample(self, key: np.ndarray) -> None:
        self.become(self.task.remote.sample(key))
        self._is_placed[:] = False

    def begin_at(self, flat_state: Any) -> None:
        flat, state = _numbers(flat_state), self.snapshot.state
        self.become(self.task.remote.begin(state, flat, self._is_placed))

    def set_state(self, flat_state: Any, fixture_poses: np.ndarray | None = None) -> None:
        """Within an episode: the controller's goals stay."""
        self._move(self.snapshot, _numbers(flat_state), fixture_poses)

    def _move(self, old: Snapshot, flat: np.ndarray, poses: np.ndarray | None) -> None:
        self.become(self.task.remote.move(old.state, flat, poses))
        if poses is not None:
            self._is_placed |= (poses != self._fixture_poses(old)).any(axis=1)

    def _take_writes(self, old: Snapshot) -> None:
        names = (*STATE_FIELDS, *POSE_FIELDS)
        written = {name: self._of_state.get(name, self._value_of(name, old)) for name in names}
        poses, before = (
            np.hstack([written[name] for name in POSE_FIELDS]),
            np.hstack([self._value_of(name, old) for name in POSE_FIELDS]),
        )
        flat = np.hstack([self.task.read(old, "time"), written["qpos"], written["qvel"]])
        self.become(old.state)  # so that a write that is refused is refused only once
        facts = self.task.facts
        # MuJoCo itself pays no heed to the model's pose of a free body.
        moved = set(np.flatnonzero((poses != before).any(axis=1)))
        if others := moved - {*facts.fixture_bodies, *facts.free_bodies}:
            body = self.task.constant("names", "body")[min(others)]
            raise not_covered(f"Moving {body}, which is no fixture,", _WriteNotCoveredError)
        self._move(old, flat, poses[facts.fixture_bodies])

    def _value_of(self, name: str, snapshot: Snapshot) -> np.ndarray:
        if name in STATE_FIELDS:
            return self.task.read(snapshot, name)
        values = self.task.constant("model_field", name).copy()
        values[self.task.facts.fixture_bodies] = self._fixture_poses(snapshot)[:, POSE_FIELDS[name]]
        return values

    def _fixture_poses(self, snapshot: Snapshot) -> np.ndarray:
        return self.task.read(snapshot, "fixture_poses").reshape(-1, 7)


class _WriteNotCoveredError(InvalidValueError, NotImplementedError):
    """Not an AttributeError, which a property above would turn into a missing attribute."""


def _numbers(values: Any) -> np.ndarray:
    return np.array(values, np.float64)
