"""Skills one after another in one scene, each beginning where the last left off."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from libero_mjx import catalog
from libero_mjx._jax.batching import select
from libero_mjx._jax.tables import pad_to, row, stack_padded
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.env.suite import Suite
from libero_mjx.errors import InvalidValueError, whole_number
from libero_mjx.evaluation.results.records import EpisodeKey, Trial
from libero_mjx.evaluation.results.results import Results
from libero_mjx.evaluation.run.identity import digest, settings_of
from libero_mjx.evaluation.run.job import Job
from libero_mjx.evaluation.run.slots import Scenario, Slot
from libero_mjx.evaluation.run.sweep import sweep
from libero_mjx.policies.loading import AnyPolicy
from libero_mjx.scene import panda
from libero_mjx.scene.layout import layout_of
from libero_mjx.studies.boss.result_tables import ALONE, CHAINED
from libero_mjx.studies.boss.suites import (
    CHAINS,
    SKILLS,
    BossFolder,
    Loaded,
    flat_states,
    skill_specs,
)

# BOSS means to zero the velocities, and zeroes the flat state from here on.
_FIRST_ZEROED = 41


class _Course(NamedTuple):
    skills: ArrayLike  # task ids, padded
    length: ArrayLike
    budget: ArrayLike
    seed: ArrayLike
    position: ArrayLike


class _Chained(Scenario):
    def __init__(self, suite: Suite, quirks: bool, longest: int, **hooks: Any) -> None:
        super().__init__(suite, (CHAINED,), **hooks)
        self._quirks, simulator = quirks, suite.simulator
        self._longest = longest
        stored = [simulator.starts.unsettled(task_id) for task_id in range(suite.num_tasks)]
        self._homes = stack_padded([(s.qpos[:, panda.ROBOT], s.fixture_poses) for s in stored])
        self._nq = np.array([starts.qpos.shape[1] for starts in stored], np.int32)

    def begin(self, slot: Slot, inputs: _Course, arm: jax.Array) -> Slot:
        return slot.replace(extra=inputs, step_limit=jnp.asarray(inputs.budget))

    def after_step(self, slots: Slot, moved: jax.Array) -> Slot:
        goes_on = moved & slots.state.success & (slots.extra.position + 1 < slots.extra.length)
        return select(goes_on, jax.vmap(self._handed_over)(slots), slots)

    def most_actions(self) -> int:
        return self._longest * super().most_actions()

    def most_parts(self) -> int:
        return self._longest

    def details(self, slot: Slot) -> dict[str, int | None]:
        return {"completed": int(slot.extra.position) + int(slot.state.success)}

    def _handed_over(self, slot: Slot) -> Slot:
        course, state = slot.extra._replace(position=slot.extra.position + 1), slot.state
        task_id = row(course.skills, course.position)
        start = course.seed % row(self.simulator.starts.counts, task_id)
        home, poses = map(jnp.asarray, row(self._homes, (task_id, start)))
        dofs = np.arange(len(state.qvel))
        is_zeroed = 1 + row(self._nq, task_id) + dofs >= _FIRST_ZEROED
        state = state.replace(
            task_id=task_id,
            qpos=state.qpos.at[panda.ROBOT].set(home),
            qvel=jnp.where(is_zeroed if self._quirks else dofs < len(home), 0, state.qvel),
            fixture_poses=poses if self._quirks else state.fixture_poses,
        )
        # The next goal is first checked after a step.
        kept = {"steps": state.steps, "init_id": state.init_id, "success": jnp.asarray(False)}
        handed_over = slot.replace(
            state=self.simulator.restart(state).replace(**kept),
            extra=course,
            running=state.steps < course.budget,
            is_new=jnp.asarray(True),
            reached=jnp.zeros_like(slot.reached),
        )
        return self.changed(slot, handed_over)


def evaluate_chains(
    policy: AnyPolicy,
    chains: int | Iterable[int | Sequence[catalog.Task]] | None = None,
    *,
    boss_root: str | Path | None = None,
    quirks: bool | None = None,
    **options: Any,
) -> Results:
    """Runs a policy on each chain, and on each of its skills alone. `study` holds the DUBRs.

    Args:
        chains: Each a number from 1 to 10, for one of BOSS's, or a list of tasks of one scene.
        boss_root: A copy of BOSS, for its task files and starts. Else the stock ones are used.
        quirks: Hand over as BOSS's code does: fixtures are placed anew, and in most scenes the
            arm keeps its velocity. The default is to do so with `boss_root` only.
        **options: Those of `evaluate`.
    """
    job, named = Job(policy, options, "boss"), _named_chains(chains)
    quirks = boss_root is not None if quirks is None else bool(quirks)
    used = dict.fromkeys(spec for chain in named.values() for spec in chain)
    is_boss = all(spec.is_stock and spec.name in SKILLS for spec in used)
    specs = skill_specs(SKILLS if is_boss else list(used))
    job.share_step_limit(list(used))
    folder = None if boss_root is None else BossFolder(boss_root)
    tasks = [
        folder.original(spec, required=True) if folder and spec in used else Loaded(spec)
        for spec in specs
    ]
    ran, flat = [task.spec for task in tasks], flat_states(tasks)
    longest = max(map(len, named.values()))
    told = [own if spec in used else None for spec, own in zip(specs, job.worded(ran), strict=True)]
    alone = job.on(ran, functools.partial(Scenario, arms=(ALONE,)), told, flat)
    chained = job.on(ran, functools.partial(_Chained, quirks=quirks, longest=longest), told, flat)

    def trial(name: str, seed: int) -> Trial:
        ids = np.array([specs.index(spec) for spec in named[name]])
        budget = len(ids) * (job.protocol.step_limit or 0)
        course = _Course(*map(np.int32, (pad_to(ids, (longest,)), len(ids), budget, seed, 0)))
        skills = [spec.name for spec in named[name]]
        details = {"skills": skills, "starts": job.kind_of_starts(ran[ids[0]], ids[0] in flat)}
        return Trial(EpisodeKey(skills[0], seed, name), ids[0], course, details, "boss")

    singles = [
        Trial(EpisodeKey(spec.name, seed), specs.index(spec), suite="boss")
        for seed in job.seeds
        for spec in used
    ]
    whole = [trial(name, seed) for seed in job.seeds for name in named]
    listed = {name: [spec.name for spec in chain] for name, chain in named.items()}
    settings = settings_of(
        job, ran, study="chains", chains=listed, quirks=quirks, files=digest(flat)
    )
    return sweep(job, settings, [(alone, singles), (chained, whole)])


def _named_chains(
    chains: int | Iterable[int | Sequence[catalog.Task]] | None,
) -> dict[str, tuple[TaskSpec, ...]]:
    chains = [chains] if isinstance(chains, int) else chains
    named: dict[str, tuple[TaskSpec, ...]] = {}
    for index, chain in enumerate(range(1, len(CHAINS) + 1) if chains is None else chains, start=1):
        if isinstance(chain, list | tuple):
            name, specs = f"own_{index}", catalog.resolve_tasks(chain)
        else:
            number = whole_number("A chain is a list of tasks, or else it", chain, most=len(CHAINS))
            name = f"chain_{number}"
            specs = catalog.resolve_tasks(SKILLS[i] for i in CHAINS[number - 1])
        if len(specs) < 2:
            raise InvalidValueError("A chain needs at least two tasks.")
        if others := [spec for spec in specs if layout_of(spec) != layout_of(specs[0])]:
            raise InvalidValueError(
                f"The state of {specs[0].name} cannot be carried over to {others[0].name}: a "
                "chain's tasks need the same arena, fixtures and objects, in the same order."
            )
        named[name] = specs
    if not named:
        raise InvalidValueError("Name at least one chain.")
    return named
