"""Replays episodes on one engine, or draws them with one renderer. Each has its own process."""

import multiprocessing
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import jax
import numpy as np

from libero_mjx._jax.devices import on_host
from libero_mjx._jax.tables import take
from libero_mjx.benchmark.measure import Timeline
from libero_mjx.benchmark.workloads import TASKS, recorded_episode, recorded_last_state
from libero_mjx.env.suite import make_suite
from libero_mjx.env.task import make
from libero_mjx.errors import UnavailableError
from libero_mjx.training.replay import replay

TIMED_TASK = "libero_goal/0"
PICTURE_SIZE = 128
BOTH = "cpu+gpu"  # as a device: physics on the CPU, called from a program on the GPU
_CAMERAS = ("agentview", "eye_in_hand")
_MOMENTS = 8  # of the episode, at which pictures are compared
_SECONDS = 1.5  # of each timing
_PATIENCE = 30 * 60  # seconds, which cover a first build of MJX's kernels


class EngineTrial(NamedTuple):
    successes: int
    episodes: int
    faults: int
    drift: float  # in metres: the median over episodes of the furthest object from upstream's
    rates: list[float]  # steps a second, at each batch size


class RendererTrial(NamedTuple):
    pictures: np.ndarray
    rates: list[float]  # pictures a second, at each batch size


def try_engine(engine: str, device: str, sizes: Sequence[int]) -> EngineTrial:
    episodes = list(map(recorded_episode, TASKS))
    settings: dict[str, Any] = {"engine": engine, "protocol": "raw", "on_host": device == BOTH}
    with on_host(device == "cpu"):
        suite, seen = make_suite(TASKS, **settings), []
        results = replay(suite, episodes, watch=lambda state: seen.append(state.obs["object_pos"]))
        drifts = []
        for task_id, (task, episode) in enumerate(zip(TASKS, episodes, strict=True)):
            last = suite.reset_from(recorded_last_state(task), None, task_id=task_id)
            offsets = seen[len(episode.actions)][task_id] - np.asarray(last.obs["object_pos"])
            drifts.append(np.linalg.norm(offsets, axis=1).max())
        timeline, step = _timeline(), jax.vmap(make(TIMED_TASK, **settings).step)
        timed = [timeline.play(step, size, _SECONDS) for size in sizes]
    return EngineTrial(
        successes=sum(result.success for result in results),
        episodes=len(results),
        faults=sum(result.fault for result in results) + sum(faults for _, faults in timed),
        drift=float(np.median(drifts)),
        rates=[rate for rate, _ in timed],
    )


def try_renderer(renderer: str, device: str, sizes: Sequence[int]) -> RendererTrial:
    states = _timeline().states

    def moments(count: int) -> Any:
        return take(states, np.linspace(0, len(states.qpos) - 1, count, dtype=int))

    with on_host(device == "cpu"):
        env = make(TIMED_TASK, on_host=True, protocol="raw", renderer=renderer)
        draw = jax.jit(jax.vmap(lambda s: [env.render(s, name, PICTURE_SIZE) for name in _CAMERAS]))
        pictures = np.array(draw(moments(_MOMENTS)))
        rates = [len(_CAMERAS) * size * _calls_a_second(draw, moments(size)) for size in sizes]
    return RendererTrial(pictures, rates)


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    """So that a crash or a hang in a driver ends one trial, and the report is still made."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_answer, args=(sender, function, arguments), daemon=True)
    child.start()
    sender.close()
    try:
        if not receiver.poll(_PATIENCE):
            raise UnavailableError(f"It did not end within {_PATIENCE // 60} minutes.")
        result, error = receiver.recv()
    except EOFError:
        child.join()
        raise UnavailableError(f"Its process died, with the status {child.exitcode}.") from None
    finally:
        child.kill()
    if error:
        raise UnavailableError(error)
    return result


def _answer(sender: Connection, function: Callable[..., Any], arguments: Sequence[object]) -> None:
    try:
        sender.send((function(*arguments), None))
    except Exception as error:  # whatever it is, it belongs in the report
        sender.send((None, f"{type(error).__name__}: {error}"))


@on_host()
def _timeline() -> Timeline:
    return Timeline(make(TIMED_TASK, on_host=True, protocol="raw"), [recorded_episode(TIMED_TASK)])


def _calls_a_second(function: Callable[[Any], Any], argument: Any) -> float:
    jax.block_until_ready(function(argument))  # compiles it
    calls, started = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - started) < _SECONDS or not calls:
        jax.block_until_ready(function(argument))
        calls += 1
    return calls / elapsed
