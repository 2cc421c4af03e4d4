"""Upstream LIBERO in a process of its own, to measure against."""

import contextlib
import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from libero_mjx import catalog
from libero_mjx.assets.store import fetch


class Upstream:
    """`python` is the interpreter that bench/upstream/install wrote."""

    def __init__(self, python: Path, cpu_time: bool = False, worker: str = "worker.py") -> None:
        self._log = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self._process = subprocess.Popen(
            [python, Path(__file__).with_name(worker), *["--cpu-time"] * cpu_time],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )

    def __enter__(self) -> "Upstream":
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.kill()
        self._process.wait()
        self._log.close()

    @property
    def pid(self) -> int:
        return self._process.pid

    def run(
        self,
        task_name: str,
        states: np.ndarray,
        fixture_names: Sequence[str],
        fixture_poses: np.ndarray,
        actions: Sequence[np.ndarray],
    ) -> list[dict[str, Any]]:
        """Plays one episode for each state. See `worker.run` for the results."""
        episodes = [
            {
                "state": state.tolist(),
                "fixtures": dict(zip(fixture_names, poses.tolist(), strict=True)),
                "actions": episode_actions.tolist(),
            }
            for state, poses, episode_actions in zip(states, fixture_poses, actions, strict=True)
        ]
        return self.call("run", task_name, episodes=episodes)

    def call(self, call: str, task_name: str, **arguments: Any) -> Any:
        (bddl,) = fetch([catalog.bddl_file(task_name)])
        return self.ask(call, bddl=str(bddl), **arguments)

    def ask(self, call: str, **arguments: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        request = {"call": call, **arguments}
        with contextlib.suppress(BrokenPipeError):  # its log, below, says why
            print(json.dumps(request), file=self._process.stdin, flush=True)
        if reply := self._process.stdout.readline():
            return json.loads(reply)
        self._log.seek(0)
        raise RuntimeError(f"Upstream stopped:\n{self._log.read()[-2000:]}")
