"""The `cpu` engine: MuJoCo's C engine on a thread pool, called from the compiled program."""

import ctypes
import itertools
import math
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from libero_mjx.batching import TILE, on_cpu
from libero_mjx.physics.engine import SUBSTEPS, Control, Physics, robot_state
from libero_mjx.physics.host import HostScene, Run
from libero_mjx.tables import pad_to

# Envs go through in groups, which bounds memory. A thread gets enough of each group that waiting
# for the others after every substep costs little.
_ENVS_PER_THREAD = 64

_this_thread = threading.local()


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class CpuEngine:
    def __init__(self, scenes: Sequence[HostScene], threads: int | None) -> None:
        self._scenes = scenes
        self._threads = threads or usable_cores()
        # Programs may run side by side, so each control step leases simulations of its own.
        self._lock = threading.Lock()
        self._idle: list[list[Run]] = [[] for _ in scenes]
        self._leases: dict[int, dict[int, Run]] = {}
        self._lease_numbers = itertools.cycle(range(2**31))

    def advance(
        self, scene: jax.Array, physics: Physics, memory: jax.Array, control: Control
    ) -> tuple[Physics, jax.Array, jax.Array]:
        count = len(scene)
        groups = max(1, math.ceil(count / (_ENVS_PER_THREAD * self._threads)))
        size = TILE * max(1, math.ceil(count / groups / TILE))

        def split(x: jax.Array) -> jax.Array:
            return pad_to(x, (groups * size, *x.shape[1:])).reshape(groups, size, *x.shape[1:])

        grouped = (split(scene + 1) - 1, *jax.tree.map(split, (physics, memory)))
        result = jax.lax.map(lambda group: self._advance_group(control, *group), grouped)
        return jax.tree.map(lambda x: x.reshape(groups * size, *x.shape[2:])[:count], result)

    def _advance_group(
        self, control: Control, scene: jax.Array, physics: Physics, memory: jax.Array
    ) -> tuple[Physics, jax.Array, jax.Array]:
        # One array in and one out, since each argument of a callback costs time at every substep.
        start = _pack(scene, physics)
        widths = np.cumsum([1, *(math.prod(field.shape[1:]) for field in physics)])[:-1]

        def on_host(results: Any, clock: Any, ctrl: Any, start: Any) -> None:
            self._substep(results, np.asarray(clock), np.asarray(ctrl), start, widths)

        # The clock is the number of substeps done, and the lease that they run on.
        outputs = (jnp.zeros(2, jnp.int32), robot_state(physics.qpos, physics.qvel), start)
        call_host = _host_call(on_host, outputs)

        # Loading and storing happen inside the loop, where XLA cannot share or hoist them.
        def substep(carry: Any) -> Any:
            memory, (clock, robot, _) = carry
            memory, ctrl = control(memory, robot)
            return memory, call_host(clock, ctrl, start)

        memory, (_, _, end) = jax.lax.while_loop(
            lambda carry: carry[1][0][0] < SUBSTEPS, substep, (memory.T, outputs)
        )
        fault, moved = _unpack(end, widths)
        moved = moved._replace(
            sleep=moved.sleep.astype(jnp.int32), fixture_poses=physics.fixture_poses
        )
        return moved, memory.T, fault != 0

    @np.errstate(over="ignore")  # a simulation that blew up is reported as a fault
    def _substep(
        self, results: Any, clock: np.ndarray, ctrl: np.ndarray, start: Any, widths: np.ndarray
    ) -> None:
        substep, lease = clock.tolist()
        robot = np.asarray(results[1])
        robot[:] = 0
        if substep == 0:
            lease = self._lease(*_unpack(np.asarray(start), widths))
        for run in self._leases[lease].values():
            run.step(ctrl, robot)
        np.asarray(results[0])[:] = substep + 1, lease
        if substep == SUBSTEPS - 1:
            end = np.asarray(results[2])
            end[:] = 0
            fault, physics = _unpack(end, widths)
            for scene, run in self._leases.pop(lease).items():
                run.store(physics, fault)
                with self._lock:
                    self._idle[scene].append(run)

    def _lease(self, scenes: np.ndarray, physics: Physics) -> int:
        runs = {}
        for scene in np.unique(scenes[scenes >= 0]).astype(int).tolist():
            rows = np.flatnonzero(scenes == scene)
            with self._lock:
                run = self._idle[scene].pop() if self._idle[scene] else None
            if run is None or run.size < len(rows):
                size = 2 ** math.ceil(math.log2(len(rows)))
                run = Run(self._scenes[scene], size, min(size, self._threads))
            is_contiguous = rows[-1] - rows[0] + 1 == len(rows)
            run.load(physics, slice(rows[0], rows[-1] + 1) if is_contiguous else rows)
            runs[scene] = run
        with self._lock:
            lease = next(self._lease_numbers)
        self._leases[lease] = runs
        return lease


def _pack(tag: jax.Array, physics: Physics) -> jax.Array:
    fields = [field.reshape(len(tag), math.prod(field.shape[1:])) for field in (tag, *physics)]
    return jnp.hstack(fields, dtype=jnp.float32)


def _unpack(packed: Any, widths: np.ndarray) -> tuple[Any, Physics]:
    bounds = zip([0, *widths], [*widths, None], strict=True)
    tag, *fields, fixture_poses = (packed[:, start:stop] for start, stop in bounds)
    shape = len(packed), fixture_poses.shape[1] // 7, 7
    return tag[:, 0], Physics._make([*fields, fixture_poses.reshape(shape)])


def _host_call(function: Callable[..., None], like: Any) -> Callable[..., Any]:
    """`function(results, *arguments)` fills arrays shaped as `like`."""
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), like)
    if on_cpu():

        def in_place(_context: object, *arrays: Any) -> None:
            _keep_thread_state()
            function(*arrays)

        return buffer_callback(in_place, shapes)

    # Device buffers must be copied to the host and back, which costs far more.
    def copying(*arguments: Any) -> Any:
        results = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
        function(results, *arguments)
        return results

    return lambda *arguments: jax.pure_callback(copying, shapes, *arguments)


def _keep_thread_state() -> None:
    """Python would make and free one at each call from an XLA thread, with system calls."""
    if not hasattr(_this_thread, "is_kept"):
        _this_thread.is_kept = True
        ctypes.pythonapi.PyGILState_Ensure()
