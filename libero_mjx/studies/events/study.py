"""Runs each case of a manifest with and without its event, from one shared beginning."""

import functools
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import msgspec
import numpy as np
from jax.typing import ArrayLike

from libero_mjx._jax.batching import select
from libero_mjx._jax.tables import take
from libero_mjx.errors import InvalidValueError, LiberoError, UnavailableError
from libero_mjx.evaluation.results.records import EpisodeKey, Trial, not_run
from libero_mjx.evaluation.results.results import Results
from libero_mjx.evaluation.results.tallies import grouped
from libero_mjx.evaluation.run.identity import digest, settings_of
from libero_mjx.evaluation.run.job import Job
from libero_mjx.evaluation.run.slots import Scenario, Slot
from libero_mjx.evaluation.run.sweep import sweep
from libero_mjx.policies.loading import AnyPolicy
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.layout import layout_of
from libero_mjx.studies.events.event import Event, checked_strength
from libero_mjx.studies.events.manifest import Case, lite_cases, load_manifest
from libero_mjx.studies.events.result_tables import BASE
from libero_mjx.studies.events.substrates import Substrate, Substrates
from libero_mjx.studies.events.tables import event_table

_ARMS = (BASE, "dynamic", "from_start")
_DYNAMIC, _FROM_START = 1, 2
_NEVER = np.int32(-1)
_OFFICIAL_STARTS = 50


class _Progress(NamedTuple):
    event: Event
    fired_at: jax.Array
    queries_by_then: jax.Array
    answered_at: ArrayLike  # the step of the first query that saw the change


class _Forks(Scenario):
    """Until the trigger, the dynamic arm is a copy of the base arm, and is not simulated."""

    def begin(self, slot: Slot, inputs: Event, arm: jax.Array) -> Slot:
        event, state = inputs.begin(self.env, slot.state)
        is_changed = arm == _FROM_START
        state = select(is_changed, event.apply(self.env, state), state)
        progress = _Progress(event, jnp.where(is_changed, 0, _NEVER), jnp.int32(0), _NEVER)
        return slot.replace(state=state, extra=progress, running=arm != _DYNAMIC)

    def after_step(self, slots: Slot, moved: jax.Array) -> Slot:
        slots, arm = jax.vmap(self._kept_up)(slots, moved), self.arm_of(slots)
        base = np.arange(len(moved)) // len(self.arms) * len(self.arms)
        is_copy = (arm == _DYNAMIC) & (slots.extra.fired_at < 0)
        forked = jax.vmap(self._forked)(*take((slots, moved), base))
        return select(is_copy, forked, slots)

    def details(self, slot: Slot) -> dict[str, int | None]:
        fired, answered = int(slot.extra.fired_at), int(slot.extra.answered_at)
        return {
            "event_step": fired if fired >= 0 else None,
            "open_loop_exposure_steps": answered - fired if answered >= 0 else None,
        }

    def _kept_up(self, slot: Slot, moved: jax.Array) -> Slot:
        progress, has_fired = slot.extra, slot.extra.fired_at >= 0
        is_answer = moved & has_fired & (slot.queries > progress.queries_by_then)
        answered_at = jnp.where(
            is_answer & (progress.answered_at < 0), slot.state.steps - 1, progress.answered_at
        )
        state = progress.event.hold(self.env, slot.state, has_fired)
        return slot.replace(state=state, extra=progress._replace(answered_at=answered_at))

    def _forked(self, base: Slot, moved: jax.Array) -> Slot:
        event, state = base.extra.event, base.state
        fires = moved & event.is_triggered(state)
        progress = _Progress(event, jnp.where(fires, state.steps, _NEVER), base.queries, _NEVER)
        state = select(fires, event.apply(self.env, state), state)
        return base.replace(state=state, extra=progress, running=fires)


def evaluate_events(
    manifest: Mapping[str, Any] | str | Path,
    policy: AnyPolicy,
    *,
    strength: float = 1.0,
    from_start: bool = False,
    lite: bool = False,
    plus_root: str | Path | None = None,
    pro_root: str | Path | None = None,
    **options: Any,
) -> Results:
    """Runs a policy on each case, undisturbed and with the event. `study` holds the statistics.

    Args:
        manifest: A file of LIBERO-MAX's, or what `generate_event_manifest` gives.
        strength: From 0, which changes nothing, to 2. 1 is as the manifest says.
        from_start: Also run each case with the change there from the first step.
        lite: Run only a fixed tenth of the cases.
        plus_root, pro_root: The user's copies of LIBERO-Plus and LIBERO-PRO.
        **options: Those of `evaluate`, but for the ones that choose the starts.
    """
    for name in ("episodes", "seeds", "starts"):
        if options.get(name) is not None:
            raise InvalidValueError(f"The manifest gives the starts, so leave out {name}.")
    if options.get("language") == "bddl":
        raise InvalidValueError("The manifest gives the prompts, so leave out language.")
    checked_strength(strength)
    cases, arms = load_manifest(manifest).cases, _ARMS[: 2 + bool(from_start)]
    cases = lite_cases(cases) if lite else cases
    seeds = sorted({case.init_state_index for case in cases})
    job = Job(policy, options | {"seeds": seeds, "starts": "stored"}, "openvla")
    ready, reasons = _sorted_out(cases, Substrates(plus_root, pro_root))

    def identity(pair: tuple[Case, Substrate]) -> Hashable:
        return pair[1].spec, pair[1].instruction, digest(pair[1].flat_states)

    groups = list(grouped(ready, identity).values())
    tasks = [group[0][1] for group in groups]
    specs = [task.spec for task in tasks]
    objects = max((len(spec.object_names) for spec in specs), default=0)
    models, trials = {}, []
    for task_id, group in enumerate(groups):
        spec = specs[task_id]
        if (layout := layout_of(spec)) not in models:
            models[layout] = compile_scene(spec)
        for case, task in group:
            try:
                event = event_table(
                    case.scenario, spec, models[layout], objects, strength, task.view
                )
            except LiberoError as error:
                reasons[case.case_id] = str(error)
                continue
            key = EpisodeKey(spec.name, case.init_state_index, case.case_id)
            trials.append(Trial(key, task_id, event, _labels(case), None, case.policy_seed))
    skipped = [
        not_run(_key(case), case.task_suite_name, reasons[case.case_id], arm, **_labels(case))
        for case in cases
        if case.case_id in reasons
        for arm in arms
    ]
    flat = {i: task.flat_states for i, task in enumerate(tasks) if task.flat_states is not None}
    scenario = functools.partial(_Forks, arms=arms)
    own = job.on(specs, scenario, [task.instruction for task in tasks], flat)
    settings = settings_of(job, specs, study="events", strength=float(strength), arms=arms)
    settings |= {"cases": digest(msgspec.json.encode(cases)), "given_starts": digest(flat)}
    settings["cases_not_run"] = digest(sorted(reasons))
    return sweep(job, settings, [(own, trials)], arms=len(arms), skipped=skipped)


def _sorted_out(
    cases: list[Case], substrates: Substrates
) -> tuple[list[tuple[Case, Substrate]], dict[str, str]]:
    """The cases whose task can be run, and why the others cannot."""
    ready, reasons = [], {}
    for case in cases:
        try:
            task = substrates.of(case)
            count = _OFFICIAL_STARTS if task.flat_states is None else len(task.flat_states)
            if case.init_state_index >= count:
                raise InvalidValueError(f"Its task has no start {case.init_state_index}.")
            ready.append((case, task))
        except UnavailableError:  # say, no network: that is no fault of this case
            raise
        except LiberoError as error:
            reasons[case.case_id] = str(error)
    return ready, reasons


def _key(case: Case) -> EpisodeKey:
    task = case.task_name or f"{case.task_suite_name}/{case.task_index}"
    return EpisodeKey(task, case.init_state_index, case.case_id)


def _labels(case: Case) -> dict[str, Any]:
    category = case.substrate_category or "stock"
    return {"event": case.event, "draw": case.draw, "source": case.source, "category": category}
