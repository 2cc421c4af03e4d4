"""Makes a manifest of admitted cases over stock tasks."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import msgspec

from libero_mjx import catalog
from libero_mjx._jax.devices import on_host
from libero_mjx._util.grouping import grouped
from libero_mjx._util.names import EVENTS
from libero_mjx._util.progress import progress_bar
from libero_mjx.env.suite import Suite, make_suite
from libero_mjx.errors import InvalidValueError, whole_number
from libero_mjx.evaluation.run.sweep import distinct_tasks
from libero_mjx.render import choice
from libero_mjx.studies.events import manifest
from libero_mjx.studies.events.admission import Admission, Candidate
from libero_mjx.studies.events.draws import SAMPLER, scenarios
from libero_mjx.studies.events.tables import event_table

_POLICY_SEED, _QUERY_INTERVAL = 195, 16
_MOST_SIMULATED = 8  # choices for one case
Choices = Iterator[tuple[manifest.CaseScenario, Candidate]]


@on_host()
def generate_event_manifest(
    tasks: catalog.Task | Iterable[catalog.Task],
    *,
    events: Sequence[str] = EVENTS,
    episodes: int = 1,
    seed: int = 0,
    progress: bool = False,
) -> dict[str, Any]:
    """Makes one case for each task, start, event and draw that passes the admission checks.

    Args:
        episodes: How many of each task's official starts are used.
        seed: A case's random choices follow from this and from the case alone.
    """
    specs, seed = distinct_tasks(tasks), whole_number("seed", seed, least=0)
    if own := [spec.name for spec in specs if not spec.is_stock]:
        raise InvalidValueError(f"A manifest can name only stock tasks, and {own[0]} is not one.")
    kinds = list(dict.fromkeys([events] if isinstance(events, str) else events))
    wanted = list(
        itertools.product(range(whole_number("episodes", episodes, most=50)), kinds, (0, 1))
    )
    renderer = choice.fastest()
    cases: list[manifest.Case] = []
    with progress_bar("Tasks", len(specs), progress) as advance:
        # Suite by suite, so that only one's textures are held at a time.
        for group in grouped(specs, lambda spec: spec.suite_name).values():
            suite = make_suite(group, on_host=True, protocol="openvla", renderer=renderer)
            admission = Admission(suite)
            for task_id in range(len(group)):
                cases += _admitted(suite, admission, task_id, wanted, seed)
                advance(1)
    if not cases:
        raise InvalidValueError("None of these events is admitted in any of these tasks.")
    contract = f"{SAMPLER}, seed {seed}: {len(cases)} of {len(specs) * len(wanted)} cases admitted"
    header = manifest.Header(
        arms=("control", "intervention"),
        query_interval=_QUERY_INTERVAL,
        scoring_track="physical_completion",
        substrate="LIBERO",
        selection_contract=contract,
    )
    whole = manifest.Manifest("libero-mjx-events", "1.0.0", header, cases)
    return msgspec.json.decode(msgspec.json.encode(whole))


def _admitted(
    suite: Suite, admission: Admission, task_id: int, wanted: list[tuple[int, str, int]], seed: int
) -> list[manifest.Case]:
    spec, model = suite.specs[task_id], suite.simulator.scenes.model_of(task_id)
    objects = max(map(len, suite.object_names))

    def with_room(start: int, kind: str, draw: int) -> Choices:
        own_seed = manifest.stable_number(seed, spec.name, start, kind, draw)
        for scenario in scenarios(spec, kind, draw, own_seed):
            candidate = Candidate(task_id, start, event_table(scenario, spec, model, objects, 1))
            if admission.has_room(candidate):
                yield scenario, candidate

    waiting = {key: with_room(*key) for key in wanted}
    admitted: dict[tuple[int, str, int], manifest.CaseScenario] = {}
    for _ in range(_MOST_SIMULATED):
        tried = {key: choice for key, left in waiting.items() if (choice := next(left, None))}
        verdicts = admission([candidate for _, candidate in tried.values()])
        admitted |= {key: tried[key][0] for key in itertools.compress(tried, verdicts)}
        waiting = {key: waiting[key] for key in tried if key not in admitted}
    suite_name, index = catalog.task_id_string(spec.name).split("/")
    return [
        manifest.Case(
            f"{suite_name}-t{int(index):02}-i{start:02}-{kind}-d{draw}",
            task_suite_name=suite_name,
            task_index=int(index),
            init_state_index=start,
            policy_seed=_POLICY_SEED,
            timing_bucket="middle",
            scenario=admitted[start, kind, draw],
            task_name=spec.name,
        )
        for start, kind, draw in wanted
        if (start, kind, draw) in admitted
    ]
