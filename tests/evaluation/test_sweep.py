"""The expert on two tasks, with a step limit that only one of them fits in."""

import dataclasses
import json
import shutil
import signal
import subprocess
import sys
import time

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, share_programs

import libero_mjx as lm
from libero_mjx.cli import main
from libero_mjx.evaluation.results import display
from libero_mjx.evaluation.results.report import write_reports
from libero_mjx.evaluation.run import runner
from libero_mjx.physics.engine import Advanced

TASKS = ["turn_on_the_stove", "open_the_top_drawer_and_put_the_bowl_inside"]
SHORT = {"episodes": 4, "max_steps": 110, "batch_size": 3, "engine": "fused", "videos": 0}
WORDS = ["eval", "--policy", "expert", "--task", *TASKS]
WORDS += [f"--{name}={value}" for name, value in SHORT.items()]
_compiled = {}


@pytest.fixture(scope="module", autouse=True)
def _compile_once():
    with pytest.MonkeyPatch.context() as monkeypatch:
        share_programs(monkeypatch, _compiled)
        yield


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    lm.evaluate(TASKS, "expert", **SHORT, output=(path := tmp_path_factory.mktemp("run")))
    return path


@pytest.fixture
def whole(folder):
    return lm.load_results(folder)


def lines_of(folder):
    path = folder / "episodes.jsonl"
    return path.read_bytes().splitlines(keepends=True) if path.exists() else []


def test_each_episode_has_a_record_and_each_task_a_rate(whole):
    stove, drawer = whole.records[:4], whole.records[4:]
    assert [(r.task, r.start, r.seed) for r in whole.records] == [
        (task, seed, seed) for task in TASKS for seed in range(4)
    ]
    assert all(r.success and r.atoms == (True,) and 20 < r.step < 110 for r in stove)
    assert {(r.status, r.step, r.atoms_reached) for r in drawer} == {("failure", 110, (False,))}
    assert [row["rate"] for row in whole.tasks] == [1, 0]
    assert whole.suites[0]["interval"] == pytest.approx((0.215, 0.785), abs=1e-3)
    assert (whole.settings["engine"], whole.settings["protocol"]["name"]) == ("fused", "upstream")


def test_shards_merge_into_the_same_records(whole, tmp_path, capsys):
    assert main([*WORDS, "--shard", "1/2", "-o", str(tmp_path)]) == 0
    assert main(["merge", str(tmp_path)]) == 2
    assert "Shard 0/2 is missing" in capsys.readouterr().err
    assert main([*WORDS, "--shard", "0/2", "-o", str(tmp_path)]) == 0
    for _ in range(2):
        assert lm.merge_results(tmp_path).records == whole.records
    assert len(lines_of(tmp_path)) == 8


def test_a_log_cut_in_mid_line_resumes_without_loss_or_repeats(folder, whole, tmp_path):
    shutil.copy(folder / "run.json", tmp_path)
    kept = lines_of(folder)[:3]
    (tmp_path / "episodes.jsonl").write_bytes(b"".join(kept) + lines_of(folder)[3][:40])
    assert lm.evaluate(TASKS, "expert", **SHORT, output=tmp_path).records == whole.records
    assert lines_of(tmp_path)[:3] == kept
    assert len(lines_of(tmp_path)) == 8


def test_a_whole_last_line_needs_no_newline(folder, whole, tmp_path):
    shutil.copy(folder / "run.json", tmp_path)
    (tmp_path / "episodes.jsonl").write_bytes(b"".join(lines_of(folder)[:3]).rstrip())
    assert len(lm.load_results(tmp_path).records) == 3
    resumed = lm.evaluate(TASKS, "expert", **SHORT, output=tmp_path)
    assert (resumed.records, resumed.reused, len(lines_of(tmp_path))) == (whole.records, 3, 8)


def test_unscored_episodes_bring_the_rate_over_all_planned(folder, whole, tmp_path, capsys):
    shutil.copy(folder / "run.json", tmp_path)
    fault = {"status": "fault", "success": None}
    rows = [dataclasses.asdict(r) | (fault if r.seed > 1 else {}) for r in whole.records[:4]]
    (tmp_path / "episodes.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))
    results = lm.load_results(tmp_path)
    assert (results.success_rate, results.tasks[0]["rate_of_all"]) == (1, 0.5)
    assert results.total["rate_of_all"] == 0.25 and "rate_of_all=0.25" in repr(results)
    assert "Of all 8 planned episodes, 2 succeeded: 25.0%." in display.caveats(results)
    assert "rate_of_all" in display.columns(results.tasks)
    assert "rate_of_all" not in display.columns(whole.tasks) and not display.caveats(whole)
    write_reports(tmp_path, results)
    assert "25.0% of all planned" in (tmp_path / "report.html").read_text()
    assert main(["compare", str(folder), str(tmp_path)]) == 0
    assert "A succeeds in 50.0% and B in 25.0%" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"max_steps": 111}, r"step_limit is \d+, not 111"),
        ({"episodes": 3}, r"seeds is .*, not \[0, 1, 2]"),
        ({"policy_seed": 1}, "policy_seed is 0, not 1"),
    ],
)
def test_resuming_with_other_settings_is_refused(folder, change, named):
    before = lines_of(folder)
    with pytest.raises(lm.LiberoError, match=f"cannot be resumed.*{named}"):
        lm.evaluate(TASKS, "expert", **SHORT | change, output=folder)
    assert lines_of(folder) == before


def test_compare_pairs_by_episode(folder, whole, tmp_path, capsys):
    shutil.copy(folder / "run.json", tmp_path)
    lost = {"status": "failure", "success": False}
    changed = [dataclasses.asdict(r) | (lost if r.seed < 3 else {}) for r in whole.records[1:]]
    (tmp_path / "episodes.jsonl").write_text("".join(json.dumps(r) + "\n" for r in changed[::-1]))
    assert main(["compare", str(folder), str(tmp_path), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert [result["total"][key] for key in ("pairs", "regressions", "gains")] == [7, 2, 0]
    assert result["unpaired"] == [1, 0]
    assert main(["compare", str(folder), str(tmp_path)]) == 0
    assert "-28.6%" in capsys.readouterr().out


def test_the_command_prints_rates_with_their_conditions(folder, capsys):
    assert main([*WORDS, "-o", str(folder)]) == 0
    text = capsys.readouterr().out
    assert all(x in text for x in ("turn_on_the_stove", "51.0% to 100.0%", "at most 110 steps"))
    assert "without upstream's delay" in text
    assert "8 of 8 episodes are reused" in text


@pytest.fixture
def rooms(monkeypatch):
    """The `max_contacts` of each retry."""
    asked = []

    def with_engine(job, original=runner.Job.with_engine, **changes):
        asked.extend(filter(None, [changes.get("max_contacts")]))
        return original(job, **changes)

    monkeypatch.setattr(runner.Job, "with_engine", with_engine)
    return asked


@pytest.mark.slow
def test_lack_of_room_is_retried_with_more_and_then_reported_apart(rooms):
    options = SHORT | {"episodes": 1, "engine": "fused"}
    (record,) = lm.evaluate("libero_goal/8", "expert", max_contacts=16, **options).records
    assert record.success and rooms[0] == 64

    rooms.clear()
    results = lm.evaluate("libero_goal/8", "expert", max_contacts=1, **options)
    (record,) = results.records
    assert rooms == [4, 16]
    assert (record.status, record.details["fault_cause"]) == ("fault", "no_room_for_contacts")
    assert [results.tasks[0][key] for key in ("scored", "faults")] == [0, 1]


@pytest.mark.slow
def test_no_other_fault_is_retried(rooms, monkeypatch):
    def blow_up(self, scene, physics, command):
        return Advanced(physics, command, np.full(len(scene), lm.Fault.NOT_FINITE, np.int32))

    monkeypatch.setattr("libero_mjx.physics.fused.engine.FusedEngine.advance", blow_up)
    options = SHORT | {"episodes": 1, "protocol": "raw"}
    (record,) = lm.evaluate("libero_goal/8", "expert", **options).records
    assert (record.status, record.details["fault_cause"], rooms) == ("fault", "not_finite", [])


def test_checkpoints_are_swept_together_with_memory_and_chunks():
    def act(params, queries, state, key):
        # An action of NaN ends the episode, so its step shows the memory and the chunk's length.
        return queries + 1, jnp.zeros((3, 7)) / (queries < params["queries"])

    policy = lm.Policy(act, lambda params, state, key: 0)
    checkpoints = {"short": {"queries": 1}, "longer": {"queries": 2}, "sound": {"queries": 9}}
    options = {"episodes": 3, "max_steps": 8, "batch_size": 6, "engine": "fused"}
    results = lm.evaluate(BOWL_ON_PLATE, policy, checkpoints=checkpoints, **options)
    assert [(r.checkpoint, r.status, r.step) for r in results.records] == [
        outcome
        for outcome in (("short", "failure", 3), ("longer", "failure", 6), ("sound", "failure", 8))
        for _ in range(3)
    ]


@pytest.mark.parametrize(
    ("policy", "options", "message"),
    [
        ("exprt", {}, "Did you mean 'expert'"),
        ("no_such_module:act", {}, "Cannot import"),
        ("json:act", {}, "Unknown name in json"),
        ("expert", {"episode": 3}, "Did you mean 'episodes'"),
        ("expert", {"episodes": 0}, "episodes must be"),
        ("expert", {"seeds": [1, 1]}, "distinct"),
        ("expert", {"shard": (2, 2)}, "from 0 to n - 1"),
        ("expert", {"protocol": "raw"}, "needs max_steps"),
        ("expert", {"checkpoints": {"a": 1}}, "is not one"),
    ],
)
def test_wrong_arguments_write_nothing(tmp_path, policy, options, message):
    with pytest.raises(lm.LiberoError, match=message):
        lm.evaluate(BOWL_ON_PLATE, policy, output=tmp_path, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_outcomes_do_not_depend_on_the_batch_or_the_order(whole):
    options = SHORT | {"episodes": None, "seeds": [53, 1, 0], "batch_size": 40}
    others = lm.evaluate([BOWL_ON_PLATE, *TASKS[::-1]], "expert", **options).records[3:]
    assert len(others) == 6
    assert all(dataclasses.replace(r, seed=r.seed % 50) in whole.records for r in others)


@pytest.mark.slow
@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_run_that_is_stopped_resumes(whole, tmp_path, how, status):
    words = [*WORDS, "--batch-size=1", "-o", str(tmp_path)]
    # A test runner in the background ignores SIGINT, and its children would too.
    script = "import signal, runpy; signal.signal(signal.SIGINT, signal.default_int_handler);"
    script += "runpy.run_module('libero_mjx', run_name='__main__')"
    with subprocess.Popen([sys.executable, "-c", script, *words], stderr=subprocess.PIPE) as run:
        while not lines_of(tmp_path) and run.poll() is None:
            time.sleep(0.01)
        run.send_signal(how)
        assert b"Traceback" not in run.communicate()[1]
    assert run.returncode == status
    assert 0 < len(before := lines_of(tmp_path)) < 8
    assert lm.evaluate(TASKS, "expert", **SHORT, output=tmp_path).records == whole.records
    assert lines_of(tmp_path)[: len(before)] == before
    assert len(lines_of(tmp_path)) == 8


@pytest.mark.slow
def test_two_ray_workers_give_the_same_records(whole, tmp_path, monkeypatch):
    pytest.importorskip("ray")
    monkeypatch.setenv("RAY_worker_niceness", "0")  # or other tests would starve them
    words = [*WORDS, "--ray-workers=2", "-o", str(tmp_path)]
    subprocess.run([sys.executable, "-m", "libero_mjx", *words], check=True, timeout=900)
    assert lm.load_results(tmp_path).records == whole.records


@pytest.mark.slow
def test_a_full_pool_on_mjx_is_retried_with_a_larger_one():
    idle = lm.Policy(lambda params, memory, state, key: (None, jnp.zeros(7)))
    options = {"engine": "mjx", "max_contacts": 20, "episodes": 1, "max_steps": 1}
    (record,) = lm.evaluate(BOWL_ON_PLATE, idle, **options).records
    assert (record.status, record.details) == ("failure", {"retried_with_contacts": 80})


@pytest.mark.slow
def test_a_lifelong_run_keeps_each_tasks_earliest_best_policy():
    expert, given = lm.expert(lm.make_suite(TASKS, engine="fused")), []

    def act(is_on, memory, state, key):
        memory, action = expert.act(None, memory, state, key)
        return memory, is_on * action

    def learn(task_id, kept):
        given.append(kept and kept.params)
        for is_on in ((0.0, 1.0, 0.0), (0.0, 1.0))[task_id]:
            yield lm.Policy(act, expert.init, params=is_on)

    results = lm.evaluate_lifelong(TASKS, learn, **SHORT | {"episodes": 1})
    assert (results.curves, given) == (((0, 1, 0), (0, 0)), [None, 1])
    np.testing.assert_array_equal(results.matrix, [[1, np.nan], [0, 0]])


def test_a_suite_is_learnt_in_the_order_that_is_asked_for():
    with pytest.raises(lm.LiberoError, match=lm.get_suite_task_names("libero_goal")[4]):
        lm.evaluate_lifelong("libero_goal", lambda task_id, kept: [], task_order_index=1)


@pytest.mark.parametrize("order", [0, 1])
def test_a_forks_suite_is_learnt_in_the_stock_orders(order):
    with pytest.raises(lm.LiberoError, match=lm.get_suite_task_names("libero_goal", order)[0]):
        lm.evaluate_lifelong("pro:libero_goal_lan", lambda *_: [], task_order_index=order)
