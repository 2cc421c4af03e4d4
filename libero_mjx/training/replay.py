"""Plays recorded episodes open loop, and says whether they still succeed and how far they drift."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import jax
import numpy as np

from libero_mjx import catalog
from libero_mjx._jax.tables import stack
from libero_mjx._util.archives import read_npz
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.control.settings import ControlSettings
from libero_mjx.env.suite import Suite
from libero_mjx.errors import InvalidValueError, LiberoError, MissingFileError
from libero_mjx.scene import panda
from libero_mjx.state import State
from libero_mjx.training import episode_files
from libero_mjx.training.demonstration_files import MAX_STEPS, load_demonstrations
from libero_mjx.training.demonstrations import control_of

_HDF5 = (".hdf5", ".h5")
_FIXTURE_KEYS = ("fixture_names", "fixture_pos", "fixture_quat")
_KEYS = ("init_state", "actions", "states", "success", *_FIXTURE_KEYS, *episode_files.KEYS)


@dataclasses.dataclass(frozen=True)
class Recording:
    path: Path
    spec: TaskSpec
    init_state: np.ndarray
    fixture_poses: dict[str, tuple[np.ndarray, np.ndarray]]
    actions: np.ndarray
    states: np.ndarray | None  # after each action; a demonstration lacks the last
    succeeded: bool | None  # if the recording says
    control: ControlSettings = dataclasses.field(default_factory=ControlSettings)
    absolute: bool = False
    # These are known of an episode that an evaluation has kept.
    held: np.ndarray | None = None
    memory: dict[str, np.ndarray] | None = None
    last_state: np.ndarray | None = None


@dataclasses.dataclass(frozen=True)
class Replay:
    file: str
    task: str
    steps: int
    recorded_success: bool | None
    success: bool
    success_step: int | None  # counted from 1
    fault: bool
    arm_drift: float | None  # radians: the largest error of any joint at any step
    object_drift: float | None  # metres: the largest error of any object at the end


def find_files(paths: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """The episodes and the files of demonstrations that are named, or in the folders named."""
    files = []
    for path in paths:
        if (path / "run.json").is_file():  # a merged run holds its shards' episodes a second time
            path = path / "episodes"
            if not path.is_dir():
                raise MissingFileError(f"The run in {path.parent} has kept no actions.")
        inside = (file for file in path.rglob("*") if file.suffix in (".npz", *_HDF5))
        found = sorted(inside) if path.is_dir() else [path]
        if not found:
            raise MissingFileError(f"There is no .npz episode or .hdf5 file in {path}.")
        files += found
    return [x for x in files if x.suffix not in _HDF5], [x for x in files if x.suffix in _HDF5]


def load_episodes(paths: Iterable[Path], task: catalog.Task | None = None) -> list[Recording]:
    """Reads episodes, files of demonstrations, and folders of either.

    Without `task`, an episode's is the name of its file or of its folder.
    """
    archives, hdf5_files = find_files(paths)
    contents = [read_npz(file, _KEYS) for file in archives]
    specs = catalog.resolve_tasks(
        [task or _task_of(file, arrays) for file, arrays in zip(archives, contents, strict=True)]
    )
    return list(map(_episode, archives, specs, contents)) + [
        Recording(
            file / f"demo_{index}",
            spec=demo.task,
            init_state=demo.states[0],
            fixture_poses=demo.fixture_poses,
            actions=demo.actions,
            states=demo.states[1:] if len(demo.states) > 1 else None,
            succeeded=True,
            control=control_of(demo),
            absolute=demo.absolute,
        )
        for file in hdf5_files
        for index, demo in enumerate(load_demonstrations(file, task, pictures=False))
    ]


def _task_of(file: Path, arrays: dict[str, np.ndarray]) -> catalog.Task:
    if episode_files.is_of_a_run(arrays):
        return episode_files.task_in(file, arrays)
    for name in (file.stem, file.resolve().parent.name):
        if name in catalog.get_task_names():
            return name
    raise InvalidValueError(f"Neither {file} nor its folder is named after a task. Name the task.")


def _episode(path: Path, spec: TaskSpec, arrays: dict[str, np.ndarray]) -> Recording:
    def numbers(key: str, *shape: int | None) -> np.ndarray:
        if key not in arrays:
            raise InvalidValueError(f"{path} lacks the key {key!r}.")
        array = arrays[key]
        fits = array.ndim == len(shape) and all(
            size > 0 if wanted is None else size == wanted
            for size, wanted in zip(array.shape, shape, strict=True)
        )
        if array.dtype.kind not in "biuf" or not fits:
            wanted = " x ".join("N" if size is None else str(size) for size in shape)
            raise InvalidValueError(
                f"{path}: {key!r} must be {wanted} numbers, not {array.dtype} {array.shape}."
            )
        if not np.isfinite(array).all():
            raise InvalidValueError(f"{path}: {key!r} holds NaN or infinity.")
        return array

    try:
        control = ControlSettings.among({k: x.tolist() for k, x in arrays.items() if not x.ndim})
    except LiberoError as error:
        raise InvalidValueError(f"{path}: {error}") from None
    init_state, actions = numbers("init_state", None), numbers("actions", None, control.action_size)
    if len(actions) > MAX_STEPS:
        raise InvalidValueError(f"{path}: 'actions' is longer than the limit of {MAX_STEPS} steps.")
    missing = [key for key in _FIXTURE_KEYS if key not in arrays]
    if 0 < len(missing) < len(_FIXTURE_KEYS):
        raise InvalidValueError(f"{path} gives fixture poses, but lacks the key {missing[0]!r}.")
    poses = {}
    if names := np.ravel(arrays.get("fixture_names", [])).astype(str).tolist():
        pos, quat = numbers("fixture_pos", len(names), 3), numbers("fixture_quat", len(names), 4)
        if not quat.any(axis=1).all():
            raise InvalidValueError(f"{path}: 'fixture_quat' holds a quaternion of zeros.")
        poses = dict(zip(names, zip(pos, quat, strict=True), strict=True))
    states = numbers("states", len(actions), len(init_state)) if "states" in arrays else None
    succeeded = bool(numbers("success", len(actions)).any()) if "success" in arrays else None
    recording = Recording(path, spec, init_state, poses, actions, states, succeeded, control)
    if not episode_files.is_of_a_run(arrays):
        return recording
    episode_files.check(path, arrays)
    return dataclasses.replace(
        recording,
        absolute=bool(numbers("absolute")),
        held=numbers("held", len(spec.object_names)) != 0 if spec.object_names else None,
        memory=episode_files.memory_in(arrays),
        last_state=numbers("last_state", len(init_state)),
    )


def specs_of(episodes: Sequence[Recording]) -> list[TaskSpec]:
    return list(dict.fromkeys(episode.spec for episode in episodes))


def control_for(episodes: Sequence[Recording]) -> ControlSettings:
    """Of episodes that are to be played in one batch."""
    for other in episodes:
        if (other.control, other.absolute) != (episodes[0].control, episodes[0].absolute):
            raise InvalidValueError(
                f"{episodes[0].path} and {other.path} have actions of different kinds. "
                "Replay them apart."
            )
    return episodes[0].control


def first_state(suite: Suite, episode: Recording) -> State:
    try:
        task_id = suite.specs.index(episode.spec)
        state = suite.reset_from(episode.init_state, episode.fixture_poses, task_id=task_id)
        return episode_files.with_memory(state, episode.memory or {})
    except LiberoError as error:
        raise InvalidValueError(f"{episode.path}: {error}") from None


def played(suite: Suite, episodes: Sequence[Recording], repeats: int = 0) -> Iterator[State]:
    """The batch at its start, and after each step. An episode that is over stands still."""
    if (control := control_for(episodes)) != suite.simulator.settings.control:
        raise InvalidValueError(f"{episodes[0].path} needs an env with {control}.")
    state = first = stack(first_state(suite, episode) for episode in episodes)
    held_qpos, held_qvel = stack(_held_entries(suite, episode) for episode in episodes)
    step = jax.jit(jax.vmap(suite.simulator.step, (0, 0, None, 0)), static_argnums=2)
    observe = jax.jit(jax.vmap(suite.observe))
    lengths = np.array([len(episode.actions) for episode in episodes])
    limits = lengths + [0 if episode.memory else repeats for episode in episodes]
    yield state
    for t in itertools.count():
        if not (is_due := t < limits).any():
            return
        actions = np.array([e.actions[min(t, len(e.actions) - 1)] for e in episodes], np.float32)
        state = jax.device_get(step(state, actions, episodes[0].absolute, is_due))
        if held_qpos.any():
            qpos = np.where(held_qpos, first.qpos, state.qpos)
            qvel = np.where(held_qvel, 0, state.qvel)
            state = jax.device_get(observe(state.replace(qpos=qpos, qvel=qvel)))
        limits = np.where(state.success, lengths, limits)
        yield state


def _held_entries(suite: Suite, episode: Recording) -> tuple[np.ndarray, np.ndarray]:
    """Flags for qpos and for qvel."""
    scenes = suite.simulator.scenes
    model = scenes.model_of(suite.specs.index(episode.spec))
    qpos, qvel = np.zeros(scenes.nq, bool), np.zeros(scenes.nv, bool)
    for index in np.flatnonzero(episode.held) if episode.held is not None else ():
        joint = model.joint(f"{episode.spec.object_names[index]}_joint0")
        qpos[joint.qposadr + np.arange(3)] = qvel[joint.dofadr + np.arange(6)] = True
    return qpos, qvel


def replay(
    suite: Suite,
    episodes: Sequence[Recording],
    repeats: int = 5,
    watch: Callable[[State], None] = lambda _: None,
) -> list[Replay]:
    """All in one batch. An episode short of its goal repeats its last action `repeats` times.

    That of an evaluation does not, since it was played here.
    """
    lengths = np.array([len(episode.actions) for episode in episodes])
    success_step = np.zeros(len(episodes), int)
    qpos, object_pos = [], []
    for t, state in enumerate(played(suite, episodes, repeats)):
        watch(state)
        if t:
            success_step[state.success & (success_step == 0)] = t
            qpos.append(state.qpos)
            object_pos.append(state.obs["object_pos"])

    results = []
    for index, episode in enumerate(episodes):
        arm_drift = object_drift = None
        end, last_state = len(episode.actions), episode.last_state
        if episode.states is not None:
            ours = np.array([rows[index, panda.ARM] for rows in qpos[: len(episode.states)]])
            arm_drift = float(abs(ours - episode.states[:, 1:][:, panda.ARM]).max())
            end, last_state = len(episode.states), episode.states[-1]
        if last_state is not None:
            last = first_state(suite, dataclasses.replace(episode, init_state=last_state))
            offsets = object_pos[end - 1][index] - np.asarray(last.obs["object_pos"])
            object_drift = float(np.linalg.norm(offsets, axis=1).max(initial=0))
        results.append(
            Replay(
                file=str(episode.path),
                task=episode.spec.name,
                steps=int(lengths[index]),
                recorded_success=episode.succeeded,
                success=bool(success_step[index]),
                success_step=int(success_step[index]) or None,
                fault=bool(state.fault[index]),
                arm_drift=arm_drift,
                object_drift=object_drift,
            )
        )
    return results
