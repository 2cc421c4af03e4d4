import shutil
from pathlib import Path

import pytest
from helpers import BOWL_ON_PLATE

import libero_mjx as lm
from libero.libero import benchmark, get_libero_path

TASK_FILE = f"bddl_files/libero_goal/{BOWL_ON_PLATE}.bddl"


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """The stock files and their list, not yet where they would be found."""
    monkeypatch.setenv("LIBERO_CONFIG_PATH", str(tmp_path))
    root, stock = tmp_path / "checkout/libero/libero", Path(get_libero_path("benchmark_root"))
    for folder in ("bddl_files", "init_files"):
        shutil.copytree(stock / folder / "libero_goal", root / folder / "libero_goal")
    list_tasks(root, benchmark.libero_task_map)
    return root


@pytest.fixture(params=["path", "config"])
def install(request, checkout, tmp_path, monkeypatch):
    if request.param == "path":
        return lambda: monkeypatch.syspath_prepend(checkout.parents[1])
    return lambda: (tmp_path / "config.yaml").write_text(f"benchmark_root: {checkout}")


def list_tasks(root, suites):
    (root / "benchmark").mkdir(exist_ok=True)
    (root / "benchmark/libero_suite_task_map.py").write_text(f"libero_task_map = {suites}\n1 / 0")


def more_tasks(root):
    list_tasks(root, {"libero_goal": [f"{BOWL_ON_PLATE}_light_{n}" for n in range(30)]})


def variants_without_a_list(root):
    shutil.rmtree(root / "benchmark")
    shutil.copy(root / TASK_FILE, root / TASK_FILE.replace(".bddl", "_table_3.bddl"))


def another_goal(root):
    file = root / TASK_FILE
    file.write_text(file.read_text().replace("(On akita_black_bowl_1 plate_1", "(Up plate_1"))


def other_starts(root):
    first, second, *_ = (root / "init_files/libero_goal").iterdir()
    shutil.copy(first, second)


@pytest.mark.parametrize("fork", [more_tasks, variants_without_a_list, another_goal, other_starts])
def test_a_fork_is_never_served_the_stock_tasks(checkout, install, fork):
    fork(checkout)
    install()
    for use in (
        benchmark.get_benchmark_dict()["libero_goal"],
        lambda: get_libero_path("bddl_files"),
    ):
        with pytest.raises(lm.LiberoError, match="A fork of LIBERO") as raised:
            use()
        assert str(checkout) in str(raised.value)


def test_a_stock_checkout_is_served_with_further_suites_and_other_line_endings(checkout, install):
    list_tasks(checkout, benchmark.libero_task_map | {"libero_goal_swap": [BOWL_ON_PLATE]})
    file = checkout / TASK_FILE
    file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    install()
    assert benchmark.get_benchmark("libero_goal")().n_tasks == 10


@pytest.mark.filterwarnings("ignore:.*tasks cannot be run")
def test_pluss_classification_is_beside_the_module_of_suites(tmp_path, monkeypatch):
    (folder := tmp_path / "libero/libero/benchmark").mkdir(parents=True)
    (folder / "task_classification.json").write_text("{}")
    monkeypatch.syspath_prepend(tmp_path)
    for fork in ("plus", "stock"):
        monkeypatch.setenv("LIBERO_MJX_FORK", fork)
        benchmark.get_benchmark("libero_goal")()
        assert (Path(benchmark.__file__).parent == folder) == (fork == "plus")
