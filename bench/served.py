"""Evaluation under OpenPI's protocol with a server that answers at once, beside upstream's loop.

    python -m bench.served --upstream DIR/python [--renderer opengl] [--json FILE]

Both run on one core, in alternating turns. What is counted is CPU time. Ours includes its resets,
its records and the server; upstream's has only the steps after settling.
"""

import argparse
import contextlib
import json
import os
import statistics
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from websockets.sync.server import serve

from bench.upstream import Upstream
from libero_mjx import OpenPiPolicy, catalog
from libero_mjx._jax.machine import describe_machine
from libero_mjx.benchmark.workloads import TASKS, recorded_episode
from libero_mjx.cli.common import print_table
from libero_mjx.evaluation.results.records import EpisodeKey, Trial
from libero_mjx.evaluation.run.job import Job
from libero_mjx.evaluation.run.runner import play
from libero_mjx.policies import wire

TURNS = 3
EPISODES, STEPS = 4, 20


@contextlib.contextmanager
def instant_server() -> Iterator[int]:
    """Its port. Every connection gets the same run of random chunks."""

    def talk(connection: Any) -> None:
        rng = np.random.default_rng(0)
        connection.send(wire.pack({}, "openpi"))
        for _ in connection:
            connection.send(wire.pack({"actions": rng.uniform(-1, 1, (10, 7))}, "openpi"))

    with serve(talk, "127.0.0.1", 0, compression=None, max_size=None) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.socket.getsockname()[1]


def compare(upstream: Upstream, task: str, port: int, renderer: str) -> dict[str, Any]:
    spec, start = catalog.resolve_task(task), recorded_episode(task).init_state.tolist()
    options = {"episodes": EPISODES, "max_steps": STEPS, "engine": "fused", "renderer": renderer}
    job = Job(OpenPiPolicy(f"127.0.0.1:{port}"), options)
    # As `evaluate` does, but with one job for all turns, so that only the first compiles.
    job = job.on([spec])
    trials = [Trial(EpisodeKey(spec.name, seed), 0) for seed in job.seeds]

    def turn(their_steps: int = STEPS) -> tuple[float, float]:
        theirs = upstream.call(
            "served", spec.name, state=start, prompt=spec.instruction, port=port, steps=their_steps
        )
        started = time.process_time()
        records = [record for _, (record,), _ in play(job, trials)]
        seconds = time.process_time() - started
        if unscored := [record for record in records if record.success is None]:
            raise RuntimeError(f"An episode did not run: {unscored[0]}")
        return sum(record.step for record in records) / seconds, 1 / theirs

    turn(their_steps=5)  # both compile
    ours, theirs = np.transpose([turn() for _ in range(TURNS)])
    rates = {"ours": ours, "upstream": theirs, "ratio": ours / theirs}
    return {"task": task} | {name: float(np.median(x)) for name, x in rates.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upstream", type=Path, required=True, help="see bench/upstream/install")
    parser.add_argument("--renderer", default="raster", help="ours; upstream draws with OpenGL")
    parser.add_argument("--json", type=Path, help="also write the measurements to this file")
    args = parser.parse_args()

    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with instant_server() as port, Upstream(args.upstream, cpu_time=True) as upstream:
        rows = [compare(upstream, task, port, args.renderer) for task in TASKS]
    columns = ("ours", "upstream", "ratio")
    mean = {name: statistics.geometric_mean(row[name] for row in rows) for name in columns}
    headings = {"Steps/s": "ours", "Upstream": "upstream", "Ratio": "ratio"}
    print_table(
        [
            {"Task": row.get("task", "Mean")} | {k: f"{row[x]:.1f}" for k, x in headings.items()}
            for row in [*rows, mean]
        ]
    )
    if args.json:
        results = {"machine": describe_machine(), "rows": rows, "mean": mean}
        args.json.write_text(json.dumps(results, indent=1) + "\n")


if __name__ == "__main__":
    main()
