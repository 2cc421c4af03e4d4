"""Guards the GPU's path on a machine that has none. It exits with 1 if a count is past its budget.

    .ci/gpu-check [--only PART ...]

`programs` and `large-batches` compile JAX programs for an H100, `kernels` compiles our own kernels,
and `work` runs `mjx` on the CPU to count what it would do. Nothing here is a time on a GPU.
"""

import argparse
import functools
import runpy
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
import optax
import warp as wp
from rich.console import Console
from rich.table import Table

import libero_mjx as lm
from bench import cuda_build, h100, warp_counts
from libero_mjx import training
from libero_mjx.physics.mjx.engine import WarpScene

ENVS = 4096
TASK, SUITE = "libero_spatial/0", "libero_10"
ENGINES = ("mjx", "fused")
# How the calls into Warp are named in XLA's programs.
_MJX_STEP, _FUSED_STEP = "jax_callable_variadic_tuple", "control_step"
_MOST_STACK = {"fused": 4096, "forces": 4096, "mjx's controller": 4096, "raster": 512}
_GB = 1e9


class Count(NamedTuple):
    name: str
    measured: float
    budget: float


def programs() -> Iterator[Count]:
    builders = {"reset": _reset, "step": _step, SUITE: _suite, "cameras": _cameras, "PPO": _ppo}
    for engine in ENGINES:
        for name, build in builders.items():
            with h100.pretended():
                program = build(engine)
            label = f"{name} on {engine}"
            yield Count(f"Host callbacks: {label}", program.host_callbacks, 0)
            if program.host_callbacks:
                continue
            yield Count(f"XLA's memory, GB: {label}", program.bytes / _GB, 6)
            if (name, engine) == ("step", "mjx"):
                ours, constants = program.launches_beside(_MJX_STEP)
                yield Count("Controller kernels a substep on mjx, with the loop's own", ours, 3)
                yield Count("Constants of MJX that XLA fills a substep", constants, 20)
            if (name, engine) == (SUITE, "fused"):
                yield Count(f"Passes for {SUITE} on fused", program.calls(_FUSED_STEP), 1)


def large_batches() -> Iterator[Count]:
    with h100.pretended():
        program = _step("fused", envs=16_384)
    # The driver sets stack aside for every thread that the GPU could hold.
    stack = _resources("fused")["STACK"] * h100.MULTIPROCESSORS * h100.THREADS_OF_EACH
    yield Count("Memory for 16,384 envs on fused, with stack, GB", (program.bytes + stack) / _GB, 4)
    with h100.pretended():
        program = _step("mjx", envs=16_384, cameras=["agentview"], image_size=256, renderer="warp")
    yield Count(
        "Largest array of Warp's at 16,384 pictures of 256², in 2³¹ words",
        program.largest_result("_trace") / 2**31,
        0.5,
    )


def kernels() -> Iterator[Count]:
    for name in cuda_build.KERNELS:
        yield Count(f"Stack of {name}, bytes", _resources(name)["STACK"], _MOST_STACK[name])


def work() -> Iterator[Count]:
    yield Count(f"Passes for {SUITE} on mjx, the most in 50 random batches", most_passes(), 9)
    every = warp_counts.at_rest(TASK, sleep=False)["Geom pairs tested"]
    pairs = warp_counts.at_rest(TASK)["Geom pairs tested"]
    yield Count(f"Geom pairs tested a substep, {TASK} at rest, on mjx", pairs, every / 5)
    yield Count(
        "Allocations in a conditional node, which CUDA forbids", conditional_allocations(), 0
    )


def most_passes() -> int:
    passes: list[None] = []

    def advance(_: WarpScene, _active: jax.Array, start: Any) -> Any:
        jax.debug.callback(lambda: passes.append(None))
        return start

    suite, most = lm.make_suite(SUITE, engine="mjx"), 0
    with mock.patch.object(WarpScene, "advance", advance):
        step = jax.jit(
            lambda keys: jax.vmap(lambda k: suite.step(suite.reset(k), np.zeros(7)))(keys).qpos
        )
        for keys in jax.random.split(jax.random.key(0), (50, ENVS)):
            passes.clear()
            jax.block_until_ready(step(keys))
            jax.effects_barrier()
            most = max(most, len(passes))
    return most


def conditional_allocations() -> int:
    """In a step of `mjx`. CUDA captures both sides of a condition in a graph, so both run here."""
    counts = []

    def watched(body: Callable[..., None], **arguments: Any) -> None:
        new = wp.array._init_new
        with mock.patch.object(wp.array, "_init_new", autospec=True, side_effect=new) as made:
            body(**arguments)
        counts.append(sum(call.args[0].size > 0 for call in made.call_args_list))

    def both_sides(_: Any, on_true: Any = None, on_false: Any = None, **arguments: Any) -> None:
        for body in filter(None, (on_false, on_true)):
            watched(body, **arguments)

    def once(_: Any, while_body: Callable[..., None], **arguments: Any) -> None:
        watched(while_body, **arguments)

    env = lm.make(TASK, engine="mjx")
    with mock.patch.multiple(wp, capture_if=both_sides, capture_while=once):
        jax.block_until_ready(env.step(env.reset_to(0), np.zeros(7)))
    return max(counts)


def _keys(envs: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((envs,), jax.random.key(0).dtype)


def _stepping(env: lm.Env | lm.Suite, envs: int) -> h100.Program:
    states = jax.eval_shape(jax.vmap(env.reset), _keys(envs))
    return h100.Program(jax.vmap(env.step), states, np.zeros((envs, 7), np.float32))


def _reset(engine: str) -> h100.Program:
    return h100.Program(jax.vmap(lm.make(TASK, engine=engine).reset), _keys(ENVS))


def _step(engine: str, envs: int = ENVS, **settings: Any) -> h100.Program:
    return _stepping(lm.make(TASK, engine=engine, **settings), envs)


def _suite(engine: str) -> h100.Program:
    return _stepping(lm.make_suite(SUITE, engine=engine), ENVS)


def _cameras(engine: str) -> h100.Program:
    renderer = "warp" if engine == "mjx" else "raster"
    return _step(engine, ENVS // 4, cameras=True, renderer=renderer)


def _ppo(engine: str) -> h100.Program:
    ppo = runpy.run_path(str(Path(__file__).parents[1] / "examples/ppo.py"))
    env, key = lm.make("libero_90/0", engine=engine), jax.random.key(0)
    auto, optimiser = ppo["make_episodes"](env), optax.adam(1e-3)

    def first() -> Any:
        pool = training.sample_pool(env, key, ENVS)
        params = ppo["first_params"](pool)
        return params, optimiser.init(params["network"]), auto.reset_batch(key, ENVS, pool), pool

    return h100.Program(ppo["make_iteration"](auto, optimiser), *jax.eval_shape(first), key)


@functools.cache
def _resources(kernel: str) -> dict[str, int]:
    return cuda_build.resources(cuda_build.KERNELS[kernel], arch=90)


def main() -> int:
    parts = {"programs": programs, "large-batches": large_batches, "kernels": kernels, "work": work}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    table, is_met = Table("Counted with no device", "Measured", "Budget", ""), True
    for part in parser.parse_args().only:
        for name, measured, budget in parts[part]():
            print(f"{name}: {measured:,.4g}", file=sys.stderr)
            table.add_row(
                name, f"{measured:,.4g}", f"{budget:,.4g}", "MISSED" * (measured > budget)
            )
            is_met &= measured <= budget
    Console(markup=False, width=120).print(table)
    return int(not is_met)


if __name__ == "__main__":
    sys.exit(main())
