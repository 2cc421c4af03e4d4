import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, TASK, shared_env

import libero_mjx as lm
from libero_mjx import catalog
from libero_mjx.assets.pruned_init import saved_as_upstream
from libero_mjx.bddl.printer import format_task
from libero_mjx.evaluation.run.identity import labels_of


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def stock_text():
    return format_task(lm.get_task_spec(BOWL_ON_PLATE))


@pytest.mark.parametrize("starts", ["bddl_files/mine", "init_files/mine"])
def test_a_folder_is_a_suite_with_whatever_starts_it_has(tmp_path, starts):
    folder, stock = tmp_path / "bddl_files/mine", shared_env(protocol="raw")
    for name, text in {
        "b": stock_text(),
        "a": TASK,
        BOWL_ON_PLATE: stock_text(),
        "._b": "?",
    }.items():
        write(folder / f"{name}.bddl", text)
    states = np.array([stock.flatten(stock.reset_to(init_id)) for init_id in (7, 9)])
    np.savez(write(tmp_path / starts / "b.pruned_init.npz", ""), states=states)
    suite = lm.make_suite(str(folder), protocol="raw", num_starts=3)
    assert suite.task_names == (BOWL_ON_PLATE, "a", "b")
    assert list(map(len, suite.init_ids)) == [50, 3, 2]
    np.testing.assert_array_equal(suite.flatten(suite.reset_to(1, 2), task_id=2), states[1])


@pytest.mark.parametrize(
    ("tasks", "starts"),
    [
        ("bddl/s", "init/s/a.pruned_init"),
        ("bddl_files/x/bddl_files/s", "bddl_files/x/init_files/s/a.pruned_init"),
        ("s", "s/a.init"),
    ],
)
def test_start_files_are_found_where_people_keep_them(tmp_path, tasks, starts, caplog):
    write(tmp_path / "elsewhere/a.bddl", TASK)
    (folder := tmp_path / tasks).parent.mkdir(parents=True, exist_ok=True)
    folder.symlink_to(tmp_path / "elsewhere")
    assert not catalog.resolve_tasks(folder)[0].origin.starts
    assert "1 take sampled starts" in caplog.text
    write(tmp_path / starts, "").write_bytes(saved_as_upstream(np.ones((2, 3))))
    (spec,) = catalog.resolve_tasks(folder)
    assert spec.origin.starts and spec.suite_name == "folder:s"


def test_a_folder_warns_of_a_stock_name_with_another_goal(tmp_path):
    write(tmp_path / "turn_on_the_stove.bddl", stock_text())
    with pytest.warns(UserWarning, match="a stock task's name but another goal"):
        catalog.resolve_tasks(tmp_path)


def test_a_folder_without_tasks_or_in_place_of_one_is_explained(tmp_path):
    write(tmp_path / "deep/down/a.bddl", TASK)
    with pytest.raises(FileNotFoundError, match=r"such as .*down"):
        lm.make_suite(tmp_path)
    with pytest.raises(ValueError, match="is a folder, and so a suite"):
        lm.make(tmp_path / "deep/down")


def test_a_stock_name_is_never_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "libero_goal/8/a.bddl", TASK)
    assert len(catalog.resolve_any(["libero_goal", "libero_goal/8", "./libero_goal/8"])) == 12


def test_records_tell_tasks_of_one_name_apart(tmp_path):
    files = [write(tmp_path / x / f"{BOWL_ON_PLATE}.bddl", stock_text()) for x in ("a/x", "b/x")]
    assert labels_of(catalog.resolve_any([BOWL_ON_PLATE, *files, files[0].parent])) == [
        f"{prefix}{BOWL_ON_PLATE}" for prefix in ("", "a/x/", "b/x/", "folder:x/")
    ]
    with pytest.raises(ValueError, match="is named twice"):
        labels_of(catalog.resolve_any([files[0], files[0]]))


def test_the_command_lists_a_folder_and_a_forks_suite(tmp_path, run):
    file = write(tmp_path / "a.bddl", TASK)
    assert [row["id"] for row in run("tasks", "--suite", tmp_path)] == [str(file)]
    rows = run("tasks", "--suite", "plus:libero_goal:light")
    assert (len(rows), rows[0]["id"], rows[0]["runs"]) == (279, "plus:libero_goal/2312", False)
