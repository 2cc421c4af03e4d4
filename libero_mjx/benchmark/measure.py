"""Measures one task at one batch size, in a fresh process."""

import dataclasses
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import mujoco
import numpy as np
from jax.experimental.compilation_cache import compilation_cache

from libero_mjx._jax.batching import select
from libero_mjx._jax.devices import on_cpu, on_host
from libero_mjx._jax.tables import PyTree, row, stack
from libero_mjx._util.gpu_memory import leave_gpu_memory_free
from libero_mjx.benchmark.workloads import SETTLE_STEPS, workloads
from libero_mjx.env.task import Env, make
from libero_mjx.sim.placement import place
from libero_mjx.state import State, unobserved
from libero_mjx.training.replay import Recording


@dataclasses.dataclass(frozen=True)
class Measurement:
    task: str
    workload: str
    engine: str
    device: str  # "cpu" or "gpu"
    renderer: str | None  # if cameras are on
    num_envs: int
    steps_per_second: float
    compile_seconds: float  # of `step`, with no help from the disk cache
    first_step_seconds: float  # from the start of the process, with the caches as they were
    reset_in_steps: float  # what a batch of resets costs, as a share of a batch of steps
    peak_memory_mb: float
    mean_contacts: float
    most_contacts: int
    faults: int


def measure(
    task: str, num_envs: int, seconds: float, cores: Sequence[int] | None = None, **settings: Any
) -> list[Measurement]:
    """One measurement a workload, timed for about `seconds`, on `cores` if they are given."""
    allowed = os.sched_getaffinity(0) if cores else None
    try:
        if cores:
            os.sched_setaffinity(0, cores)  # the new process inherits this before it starts threads
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, context, leave_gpu_memory_free) as pool:
            return pool.submit(
                _measure_placed, task, num_envs, seconds, time.time(), settings
            ).result()
    finally:
        if allowed:
            os.sched_setaffinity(0, allowed)


def _measure_placed(
    task: str, num_envs: int, seconds: float, started: float, settings: Any
) -> list[Measurement]:
    """`fused` by name stays on the GPU at any size, so that it can be measured there."""
    if settings.get("engine") == "fused":
        return _measure(task, num_envs, seconds, started, settings)
    placement = place(num_envs, settings)
    with on_host(placement.all_on_host):
        return _measure(task, num_envs, seconds, started, placement.applied_to(settings))


def _measure(
    task: str, num_envs: int, seconds: float, started: float, settings: Any
) -> list[Measurement]:
    env = make(task, **settings)
    reset, step = jax.jit(jax.vmap(env.reset)), jax.jit(jax.vmap(env.step))
    # A batch that is too large is refused here, before any of it is made.
    reset.eval_shape(jax.ShapeDtypeStruct((num_envs,), jax.random.key(0).dtype))
    keys = jax.random.split(jax.random.key(0), num_envs)
    state = jax.block_until_ready(step(reset(keys), np.zeros((num_envs, 7), np.float32)))
    first_step_seconds = time.time() - started
    peak_memory_bytes = _peak_memory_bytes()  # before the measuring adds its own

    with on_host():
        recorder = make(task, on_host=True, protocol="raw")
        timelines = {name: Timeline(recorder, own) for name, own in workloads(task).items()}
    jax.config.update("jax_enable_compilation_cache", False)
    compilation_cache.reset_cache()
    compile_seconds = _seconds(
        lambda: (
            jax.jit(lambda *x: jax.vmap(env.step)(*x))
            .lower(state, np.zeros((num_envs, 7), np.float32))
            .compile()
        )
    )
    reset_seconds = min(_seconds(lambda: reset(keys)) for _ in range(10))

    results = []
    for name, timeline in timelines.items():
        rate, faults = timeline.play(step, num_envs, seconds)
        contacts = timeline.contacts(env.mj_model)
        results.append(
            Measurement(
                task=task,
                workload=name,
                engine=env.engine,
                device="cpu" if on_cpu() or settings.get("on_host") else "gpu",
                renderer=env.renderer if settings.get("cameras") else None,
                num_envs=num_envs,
                steps_per_second=rate,
                compile_seconds=compile_seconds,
                first_step_seconds=first_step_seconds,
                reset_in_steps=reset_seconds * rate / num_envs,
                peak_memory_mb=peak_memory_bytes / 1e6,
                mean_contacts=float(np.mean(contacts)),
                most_contacts=max(contacts),
                faults=faults,
            )
        )
    return results


class Timeline:
    """Episodes laid end to end in a loop, with the state before each action."""

    def __init__(self, env: Env, episodes: Sequence[Recording]) -> None:
        states, actions, is_first = [], [], []
        for episode in episodes:
            state = env.reset_from(episode.init_state, episode.fixture_poses)
            for t, action in enumerate(np.array(episode.actions, np.float32)):
                if t >= SETTLE_STEPS:
                    states.append(jax.device_get(unobserved(state)))
                    actions.append(action)
                    is_first.append(t == SETTLE_STEPS)
                state = env.step(state, action)
        self.states: State = stack(states)
        self.actions, self.is_first = np.array(actions), np.array(is_first)

    def play(
        self, step: Callable[[State, jax.Array], State], num_envs: int, seconds: float
    ) -> tuple[float, int]:
        """Steps a second, and faults. The envs start evenly spread over the loop."""
        length = len(self.actions)
        table: Any = self.states, self.actions, self.is_first

        @jax.jit
        def advance(state: State, phase: jax.Array, faults: jax.Array) -> PyTree:
            recorded, action, is_first = row(table, phase)
            moved = step(select(is_first, recorded, state), action)
            faults += (moved.fault & ~state.fault).sum()
            # The observations go out too, or XLA would not work them out.
            return (unobserved(moved), (phase + 1) % length, faults), (moved.obs, moved.success)

        phase = np.arange(num_envs, dtype=np.int32) * length // num_envs
        carry, _ = jax.block_until_ready(advance(row(self.states, phase), phase, np.int32(0)))
        # Whole rounds only, each of which plays every action of the loop about equally often.
        round_steps = -(-length // num_envs)
        steps, started = 0, time.perf_counter()
        while steps < 3 or time.perf_counter() - started < seconds:
            for _ in range(round_steps):
                carry, outputs = advance(*carry)
            jax.block_until_ready((carry, outputs))
            steps += round_steps
        return steps * num_envs / (time.perf_counter() - started), int(carry[2])

    def contacts(self, model: mujoco.MjModel) -> list[int]:
        """At each step, with everything awake."""
        data, counts = mujoco.MjData(model), []
        for qpos, fixtures in zip(self.states.qpos, self.states.fixture_poses, strict=True):
            data.qpos, data.mocap_pos, data.mocap_quat = qpos, fixtures[:, :3], fixtures[:, 3:]
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            counts.append(data.ncon)
        return counts


def _seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    jax.block_until_ready(action())
    return time.perf_counter() - started


def _peak_memory_bytes() -> int:
    """JAX's and Warp's on the GPU, if there is one, else the process's."""
    if not on_cpu() and (stats := jax.devices()[0].memory_stats()):
        import warp

        return stats["peak_bytes_in_use"] + warp.get_mempool_used_mem_high("cuda:0")
    import resource  # Unix only

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
