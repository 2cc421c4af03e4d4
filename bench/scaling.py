"""The `fused` engine on two cores, at start-up, with a large batch, and with a suite as one batch.

python -m bench.scaling [--json FILE]
"""

import argparse
import functools
import itertools
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

import jax
import numpy as np

import libero_mjx as lm
from libero_mjx._jax.machine import describe_machine
from libero_mjx._jax.tables import row
from libero_mjx._util.files import cache_dir
from libero_mjx.benchmark.measure import Timeline, measure
from libero_mjx.benchmark.workloads import TASKS, workloads

_FIRST_STEP = """
import sys, jax, numpy as np, libero_mjx as lm
env = lm.make(sys.argv[1], engine="fused")
state = jax.vmap(env.reset)(jax.random.split(jax.random.key(0), 128))
jax.block_until_ready(jax.jit(jax.vmap(env.step))(state, np.zeros((128, 7), np.float32)))
print(flush=True)
"""


def start_up() -> dict[str, float]:
    """Seconds from the start of a process to its first step, with no download to do."""

    def seconds(task: str, cache: str) -> float:
        data = os.pathsep.join([str(cache_dir() / "files"), os.environ.get("LIBERO_MJX_DATA", "")])
        caches = dict.fromkeys(("LIBERO_MJX_CACHE", "WARP_CACHE_PATH"), cache)
        environment = os.environ | caches | {"LIBERO_MJX_DATA": data}
        started = time.perf_counter()
        command = [sys.executable, "-c", _FIRST_STEP, task]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
            if not (process.stdout and process.stdout.readline()):
                raise RuntimeError(f"{task} did not step")
            return time.perf_counter() - started

    cold, warm = [], []
    for task in TASKS:
        lm.make(task, engine="fused", protocol="raw")  # downloads
        with tempfile.TemporaryDirectory() as cache:
            cold.append(seconds(task, cache))
            warm.append(statistics.median(seconds(task, cache) for _ in range(3)))
    return {
        "cold_seconds": statistics.geometric_mean(cold),
        "warm_seconds": statistics.geometric_mean(warm),
    }


def _step_on_request(cores: list[int], requests: Connection) -> None:
    """Answers a task and a workload with the steps a second of 128 envs, over a short turn."""
    os.sched_setaffinity(0, cores)  # before JAX starts its threads

    @functools.cache
    def batch(task: str, workload: str) -> Callable[[], lm.State]:
        env = lm.make(task, engine="fused", protocol="raw", num_threads=len(cores))
        timeline = Timeline(env, workloads(task)[workload])
        phases = np.arange(128) * len(timeline.actions) // 128
        inputs = jax.device_put(row((timeline.states, timeline.actions), phases))
        return functools.partial(jax.jit(jax.vmap(env.step)), *inputs)

    while request := requests.recv():
        step, steps, started = batch(*request), 0, time.perf_counter()
        while time.perf_counter() - started < 0.25:
            steps += sum(map(len, jax.block_until_ready([step().steps for _ in range(4)])))
        requests.send(steps / (time.perf_counter() - started))


def two_cores(rounds: int = 12) -> dict[str, float]:
    """Two threads against two processes and one, in turns, since a machine's speed drifts."""
    first, second, *_ = sorted(os.sched_getaffinity(0))
    context, workers = multiprocessing.get_context("spawn"), []
    for cores in ([first, second], [first], [second]):
        ours, theirs = context.Pipe()
        context.Process(target=_step_on_request, args=(cores, theirs), daemon=True).start()
        workers.append(ours)

    def rate(side: list[Connection], request: tuple[str, str]) -> float:
        for worker in side:
            worker.send(request)
        return sum(worker.recv() for worker in side)

    rates, sides = [], (workers[:1], workers[1:], workers[1:2])
    for request in itertools.product(TASKS, ("episode", "random")):
        rate(workers, request)  # compiles
        rates.append(np.mean([[rate(side, request) for side in sides] for _ in range(rounds)], 0))
    for worker in workers:
        worker.send(None)
    threads, processes, one = map(statistics.geometric_mean, np.transpose(rates))
    return {
        "two_threads_over_processes": threads / processes,
        "two_threads_over_one": threads / one,
    }


def large_batch() -> dict[str, float]:
    small, large = (measure("libero_10/0", num_envs, 4, engine="fused") for num_envs in (128, 4096))
    rates = [statistics.geometric_mean(m.steps_per_second for m in run) for run in (small, large)]
    return {
        "megabytes_at_4096": large[0].peak_memory_mb,
        "rate_at_4096_over_128": rates[1] / rates[0],
    }


def whole_suite(per_task: int = 64, steps: int = 15) -> dict[str, float]:
    """The same starts and random actions, as one mixed batch and task by task."""
    suite = lm.make_suite("libero_10", engine="fused")
    actions = np.random.default_rng(0).uniform(-1, 1, (steps, 10 * per_task, 7)).astype(np.float32)
    task_ids, init_ids = np.arange(10 * per_task) % 10, np.arange(10 * per_task) // 10 % 50

    def seconds(env: lm.Env | lm.Suite, state: lm.State, actions: np.ndarray) -> float:
        step = jax.jit(jax.vmap(env.step))
        jax.block_until_ready(step(state, actions[0]))
        started = time.perf_counter()
        for action in actions:
            state = step(state, action)
        jax.block_until_ready(state)
        return time.perf_counter() - started

    mixed = jax.vmap(suite.reset_to)(init_ids, task_ids)
    # Before and after the others, in case the machine's speed drifts.
    together, apart = [seconds(suite, mixed, actions)], 0.0
    for task_id, name in enumerate(suite.task_names):
        env, rows = lm.make(name, engine="fused"), task_ids == task_id
        apart += seconds(env, jax.vmap(env.reset_to)(init_ids[rows]), actions[:, rows])
    together.append(seconds(suite, mixed, actions))
    return {"suite_rate_over_single_tasks": apart / statistics.mean(together)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    path = parser.parse_args().json
    results = {}
    for part in (two_cores, start_up, large_batch, whole_suite):
        for name, value in part().items():
            print(f"{name:30} {value:8.2f}")
            results[name] = value
    if path:
        path.write_text(json.dumps({"machine": describe_machine(), **results}, indent=1) + "\n")


if __name__ == "__main__":
    main()
