import dataclasses
from pathlib import Path

import pytest

import libero_mjx as lm
from libero_mjx.evaluation.results.growth import as_grown
from libero_mjx.evaluation.results.stalls import stalls

STORED = lm.load_results(next((Path(__file__).parents[1] / "data/stored").rglob("run.json")))
USUAL = ("libero_spatial", "libero_object", "libero_goal", "libero_10")


def run_of(policy, suite, successes, tasks=10):
    """One episode of each task."""
    success, *_, failure = STORED.records
    records = [
        dataclasses.replace(success if index < successes else failure, task=name, suite=suite)
        for index, name in enumerate(lm.get_suite_task_names(suite)[:tasks])
    ]
    settings = STORED.settings | {"policy": policy}
    return dataclasses.replace(STORED, settings=settings, records=tuple(records), planned=tasks)


def test_a_policys_runs_share_a_row_whose_average_needs_all_four_suites():
    runs = [
        run_of("a|b_c", suite, count) for suite, count in zip(USUAL, (10, 9, 8, 5), strict=True)
    ]
    runs += [run_of("d", "libero_goal", 1, tasks=4), run_of("d", "libero_goal", 2)]
    assert lm.tabulate_results(runs).splitlines()[:5] == [
        "| Policy | Spatial | Object | Goal | Long | Average |",
        "| --- | ---: | ---: | ---: | ---: | ---: |",
        r"| a\|b\_c | 100.0 | 90.0 | 80.0 | 50.0 | 80.0 |",
        "| d | - | - | 25.0† | - | - |",
        "| d (3) | - | - | 20.0 | - | - |",
    ]
    latex = lm.tabulate_results(runs, "latex").splitlines()
    assert latex[0] == r"\begin{tabular}{lrrrrr}"
    assert latex[4] == r"a\textbar{}b\_c & 100.0 & 90.0 & 80.0 & 50.0 & 80.0 \\"


def test_runs_under_other_controllers_do_not_share_a_row():
    first, second = run_of("a", USUAL[0], 1), run_of("a", USUAL[1], 1)
    other = dataclasses.replace(second, settings=second.settings | {"control": "osc_pose at 10 Hz"})
    assert [len(lm.tabulate_results([first, x]).splitlines()) for x in (second, other)] == [3, 4]


def test_stalls_tell_an_atom_that_never_held_from_one_that_was_lost():
    flags = [((True, False), (True, False)), ((False, False), (True, False))]
    records = [
        dataclasses.replace(STORED.records[-1], task="t", atoms=a, atoms_reached=b)
        for a, b in flags
    ]
    results = dataclasses.replace(STORED, records=records, goals={"t": ["(Open a)", "(In b a)"]})
    assert [list(row.values())[1:] for row in stalls(results)] == [
        ["(In b a)", 2, 2, 0],
        ["(Open a)", 2, 0, 1],
    ]


@pytest.mark.parametrize(
    ("shard", "change", "grows"),
    [
        (None, {"seeds": [2, 1, 0]}, True),
        (None, {"tasks": {"b": "2", "a": "1"}, "sampled": ["b"]}, True),
        (None, {"seeds": [1, 2, 3]}, False),
        (None, {"tasks": {"a": "edited", "b": "2"}}, False),
        (None, {"seeds": [0, 1, 2], "sampled": ["a"]}, False),
        ([0, 2], {"seeds": [0, 1, 2]}, True),
        ([0, 2], {"seeds": [2, 0, 1]}, False),
        ([0, 2], {"tasks": {"a": "1", "b": "2"}}, False),
    ],
)
def test_a_run_grows_only_if_its_episodes_stay_what_they_were(shard, change, grows):
    before = {"tasks": {"a": "1"}, "seeds": [0, 1], "sampled": None, "shard": shard}
    before["protocol"] = {"episodes": 2}
    assert (as_grown(before, before | change) == before | change) is grows
