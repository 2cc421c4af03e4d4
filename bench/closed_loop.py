"""The same learnt policies in closed loop, here and upstream.

    python -m bench.closed_loop --upstream DIR/python --output DIR

It trains the policies in the output folder, and a run there resumes. Each start is played four
times: here with and without `delayed_obs`, and upstream with and without noise of 1e-6 on the
actions, which shows how far upstream repeats itself. It exits with 1 if a bar is missed, but for
`here`, whose observations are known to differ.
"""

import argparse
import dataclasses
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

import libero_mjx as lm
from bench.checks import Check, print_checks
from bench.state_policy import LEAST_RATE, MOST_RATE, fair_policy
from bench.upstream import Upstream
from libero_mjx import baselines, catalog
from libero_mjx._jax.machine import describe_machine
from libero_mjx._jax.tables import PyTree
from libero_mjx._util.files import read_json, write_json
from libero_mjx.assets.pruned_init import read_pruned_init
from libero_mjx.assets.store import fetch
from libero_mjx.evaluation.results.statistics import paired
from libero_mjx.evaluation.run.identity import digest
from libero_mjx.policies.policy import checked_chunk, params_for
from libero_mjx.protocols import PROTOCOLS
from libero_mjx.scene.layout import layout_of

_FROM_STATES = (
    "libero_spatial/0", "libero_spatial/2", "libero_object/0", "libero_object/4",
    "libero_goal/0", "libero_goal/8", "libero_10/5", "libero_90/20",
)  # fmt: skip
_FROM_PIXELS = ("libero_90/20", "libero_90/44")
_STARTS, _NOISE, _BAR = 50, 1e-6, 0.02
# The expert needs under half of these.
_STEPS_FROM_STATES, _STEPS_FROM_PIXELS = 250, 150
_PROTOCOL = PROTOCOLS["upstream"]


class Outcomes(NamedTuple):
    """Whether each start succeeds."""

    here: list[bool]
    here_delayed: list[bool]
    upstream: list[bool]
    upstream_with_noise: list[bool]


def seeded(policy: lm.Policy) -> lm.Policy:
    """Its keys follow from the start and the step, so that both simulators draw alike."""

    def act(params: PyTree, memory: PyTree, state: lm.State, _: jax.Array) -> PyTree:
        key = jax.random.fold_in(jax.random.key(state.init_id), state.steps)
        return policy.act(params, memory, state, key)

    return dataclasses.replace(policy, act=act)


class UpstreamEpisodes:
    """The policy runs in this process, on upstream's own observations."""

    def __init__(self, upstream: Upstream, task: str, policy: lm.Policy, max_steps: int) -> None:
        self._upstream, self._policy, self._max_steps = upstream, policy, max_steps
        self._env = lm.make(task, protocol="raw")
        self._states = read_pruned_init(fetch([catalog.init_file(self._env.spec.name)])[0])
        self._params = jax.device_put(params_for(policy, policy.params, [self._env.spec]))
        self._act = jax.jit(lambda *arguments: checked_chunk(policy.act(*arguments), 7))

    def succeeds(self, start: int, noise: float) -> bool:
        spec, state, key = self._env.spec, self._env.reset_to(start), jax.random.key(0)
        fixtures = zip(layout_of(spec).fixture_names, state.fixture_poses.tolist(), strict=True)
        self._upstream.call(
            "start",
            spec.name,
            state=self._states[start].tolist(),
            fixtures=dict(fixtures),
            cameras=list(self._policy.cameras),
            size=self._policy.image_size,
        )
        seen = self._upstream.ask(
            "play", actions=[_PROTOCOL.settle_action] * _PROTOCOL.settle_steps
        )
        memory = self._policy.init(self._params, state, key)
        rng, steps = np.random.default_rng(start), 0
        while steps < self._max_steps:
            obs = {k: np.array(x, "u1" if "rgb" in k else "f4") for k, x in seen["obs"].items()}
            shown = state.replace(obs=obs, steps=np.int32(steps))
            memory, chunk = self._act(self._params, memory, shown, key)
            actions = np.array(chunk, float)[: self._max_steps - steps]
            # The gripper goes by sign, so any noise on a command of 0 would be a large change.
            actions[:, :6] += noise * rng.standard_normal(actions[:, :6].shape)
            seen, steps = self._upstream.ask("play", actions=actions.tolist()), steps + len(actions)
            if seen["success"]:
                return True
        return False


def played_here(task: str, policy: lm.Policy, max_steps: int, delayed_obs: bool) -> list[bool]:
    options = {"episodes": _STARTS, "max_steps": max_steps, "delayed_obs": delayed_obs}
    records = lm.evaluate(task, policy, **options, renderer="opengl").records
    return [bool(record.success) for record in sorted(records, key=lambda record: record.seed)]


def outcomes_of(
    python: Path, task: str, policy: lm.Policy, max_steps: int, folder: Path
) -> Outcomes:
    """Upstream's are kept in `folder`, one by one, under a name that says what decides them."""
    policy = seeded(policy)
    file = folder / f"upstream-{digest((policy.params, max_steps, _NOISE))}.json"
    played = read_json(file) if file.exists() else {"plain": [], "noisy": []}
    with Upstream(python) as upstream:
        episodes = UpstreamEpisodes(upstream, task, policy, max_steps)
        for name, noise in {"plain": 0.0, "noisy": _NOISE}.items():
            for start in range(len(played[name]), _STARTS):
                played[name].append(episodes.succeeds(start, noise))
                write_json(file, played)
    current, delayed = (played_here(task, policy, max_steps, x) for x in (False, True))
    outcomes = Outcomes(current, delayed, played["plain"], played["noisy"])
    print(task, dict(zip(outcomes._fields, map(sum, outcomes), strict=True)), flush=True)
    return outcomes


def states(python: Path, folder: Path) -> Iterator[tuple[str, Outcomes]]:
    for task in _FROM_STATES:
        policy = fair_policy(task, folder / task / "policy", _STEPS_FROM_STATES)
        yield task, outcomes_of(python, task, policy, _STEPS_FROM_STATES, folder / task)


def pixels(python: Path, folder: Path) -> Iterator[tuple[str, Outcomes]]:
    baselines.train(_FROM_PIXELS, folder / "policy", algorithm="skills", size="small")
    policy = baselines.load_policy(folder / "policy")
    for task in _FROM_PIXELS:
        yield task, outcomes_of(python, task, policy, _STEPS_FROM_PIXELS, folder / task)


def checks(name: str, by_task: Mapping[str, Outcomes]) -> Iterator[Check]:
    rates = [np.mean(outcomes.upstream) for outcomes in by_task.values()]
    is_fair = bool(LEAST_RATE <= min(rates) <= max(rates) <= MOST_RATE)
    measured = f"{min(rates):.0%} to {max(rates):.0%}"
    yield Check(f"From {name}: upstream's rates", measured, "40% to 90%", is_fair)
    every = Outcomes(
        *(np.concatenate(side).tolist() for side in zip(*by_task.values(), strict=True))
    )
    for side in ("here", "here_delayed", "upstream_with_noise"):
        outcomes = getattr(every, side)
        statistics = paired(list(zip(every.upstream, outcomes, strict=True)))
        gap, (low, high) = statistics["gap"], statistics["gap_interval"]
        measured = (
            f"{np.mean(outcomes):.2%} against {np.mean(every.upstream):.2%} in {len(outcomes)} "
            f"episodes: {100 * gap:+.2f} points ({100 * low:+.2f} to {100 * high:+.2f}), and "
            f"{np.mean(np.equal(outcomes, every.upstream)):.2%} have the same outcome"
        )
        is_met = abs(gap) <= _BAR and low <= 0 <= high
        yield Check(f"From {name}: {side}", measured, "2 points, holding 0", is_met)


def main() -> int:
    groups = {group.__name__: group for group in (states, pixels)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upstream", type=Path, required=True, help="see bench/upstream/install")
    parser.add_argument("--output", type=Path, required=True, help="a run there resumes")
    parser.add_argument("--only", nargs="+", choices=groups, default=list(groups))
    parser.add_argument("--json", type=Path, help="also write every outcome to this file")
    args = parser.parse_args()

    played = {name: dict(groups[name](args.upstream, args.output / name)) for name in args.only}
    if args.json:
        rows = [
            {"policy": name, "task": task}
            | {side: "".join(str(int(x)) for x in row) for side, row in outcomes._asdict().items()}
            for name, by_task in played.items()
            for task, outcomes in by_task.items()
        ]
        write_json(args.json, {"machine": describe_machine(), "rows": rows}, indent=1)
    results = print_checks(check for name in played for check in checks(name, played[name]))
    return int(not all(check.met for check in results if not check.name.endswith(": here")))


if __name__ == "__main__":
    sys.exit(main())
