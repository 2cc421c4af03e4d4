"""The actions that the benchmark plays. An idle arm would flatter it, since what rests sleeps."""

from pathlib import Path

import numpy as np

from libero_mjx import catalog
from libero_mjx._util.archives import read_npz
from libero_mjx.control.controller import ACTION_SIZE
from libero_mjx.protocols import HOLD_OPEN
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.layout import layout_of
from libero_mjx.starts.stored import load_starts, task_folder
from libero_mjx.training.replay import Recording, load_episodes

TASKS = ("libero_spatial/0", "libero_object/0", "libero_goal/0", "libero_10/0")
SETTLE_STEPS = 10  # every episode begins with these, and they are not timed
_RANDOM_EPISODES = 3
_RANDOM_STEPS = 100
_RECORDINGS = Path(__file__).with_name("episodes")


def recorded_episode(task: str) -> Recording:
    """A scripted success, recorded on upstream. There is one for each of `TASKS`."""
    return load_episodes([_RECORDINGS / f"{catalog.stock_name(task)}.npz"])[0]


def recorded_last_state(task: str) -> np.ndarray:
    """Upstream's flat state after that episode."""
    return read_npz(recorded_episode(task).path)["last_state"]


def workloads(task: str) -> dict[str, list[Recording]]:
    """Random actions from the first official starts, and the task's recording if there is one."""
    spec = catalog.get_task_spec(task)
    starts = load_starts(spec, compile_scene(spec), task_folder(spec), corrected=False)
    settle, rng = np.tile(HOLD_OPEN, (SETTLE_STEPS, 1)), np.random.default_rng(0)
    random = [
        Recording(
            path=Path("random"),
            spec=spec,
            init_state=starts.flat_states()[index],
            fixture_poses={
                name: (pose[:3], pose[3:])
                for name, pose in zip(
                    layout_of(spec).fixture_names, starts.fixture_poses[index], strict=True
                )
            },
            actions=np.vstack([settle, rng.uniform(-1, 1, (_RANDOM_STEPS, ACTION_SIZE))]),
            states=None,
            succeeded=None,
        )
        for index in range(_RANDOM_EPISODES)
    ]
    has_recording = (_RECORDINGS / f"{spec.name}.npz").is_file()
    return ({"episode": [recorded_episode(task)]} if has_recording else {}) | {"random": random}
