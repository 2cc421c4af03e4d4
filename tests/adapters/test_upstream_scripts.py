import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import libero_mjx as lm
from bench.compat import differences
from libero.libero import benchmark, get_libero_path
from libero_mjx.assets.pruned_init import read_pruned_init

RUN = ("-m", "libero_mjx", "run")
UPSTREAM = os.environ.get("LIBERO_UPSTREAM_PYTHON")


@pytest.fixture
def python(tmp_path):
    """Runs `script.py` where a real LIBERO is installed, which would ask a question at import."""
    installed = tmp_path / "site" / "libero"
    (installed / "libero").mkdir(parents=True)
    (installed / "__init__.py").touch()
    (installed / "lifelong.py").write_text("from libero.libero import get_libero_path\n")
    (installed / "libero" / "__init__.py").write_text("print('Specify a path? (Y/N)')\n")
    paths = [str(installed.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    config = tmp_path / "config"
    variables = {"PYTHONPATH": os.pathsep.join(paths), "LIBERO_CONFIG_PATH": str(config)}

    def run(source, *words):
        (tmp_path / "script.py").write_text(textwrap.dedent(source))
        return subprocess.run(
            [sys.executable, *words],
            cwd=tmp_path,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    return run


def test_import_asks_nothing_writes_no_config_and_starts_need_no_torch(python, tmp_path):
    source = """
        import builtins, sys
        builtins.input = None
        from libero.libero import benchmark
        from libero.libero.envs import OffScreenRenderEnv, SubprocVectorEnv
        print(benchmark.get_benchmark_dict()["libero_goal"]().get_task_init_states(0).shape)
        print("torch" in sys.modules)
    """
    done = python(source, *RUN, "script.py")
    assert done.stdout == "(50, 79)\nFalse\n", done.stderr
    assert not (tmp_path / "config").exists()


def test_a_script_gets_its_words_and_gives_its_exit_code(python):
    words = ["--task_suite_name", "a b", "--", "-m", "--json", "--help"]
    source = "import sys; print(__name__, sys.argv[1:]); sys.exit(3)"
    for target in (["script.py"], ["-m", "script"]):
        done = python(source, *RUN, *target, *words)
        assert (done.stdout, done.returncode) == (f"__main__ {words}\n", 3), done.stderr


def test_a_scripts_own_error_keeps_its_traceback(python):
    done = python("open('absent')", *RUN, "script.py")
    assert done.returncode == 1
    assert 'script.py", line 1' in done.stderr
    for target in (["absent.py"], ["-m", "absent.module"], []):
        done = python("", *RUN, *target)
        assert (done.returncode, "Traceback" in done.stderr) == (2, False)


def test_a_real_install_is_shadowed_only_when_asked(python):
    source = "import libero_mjx.adapters.upstream.imports, libero.libero"
    assert "Specify" in python(source, "script.py").stdout
    source = "import libero_mjx.adapters.as_libero, libero.lifelong as l; print(l.get_libero_path)"
    assert python(source, "script.py").stdout.startswith("<function get_libero_path")
    source = "import libero.libero, libero_mjx.adapters.as_libero"
    assert "already imported" in python(source, "script.py").stderr


def test_a_scripts_child_processes_get_the_stand_in_too(python):
    source = """
        import multiprocessing, subprocess, sys
        from libero.libero import get_libero_path

        def report():
            print("libero.libero._host" in sys.modules, flush=True)

        if __name__ == "__main__":
            child = multiprocessing.get_context("spawn").Process(target=report)
            child.start()
            child.join()
            subprocess.run([sys.executable, "-c", "import script; script.report()"])
    """
    done = python(source, *RUN, "script.py")
    assert done.stdout == "True\n" * 2, done.stderr


@pytest.mark.parametrize(
    "line",
    [
        "import libero.libero.utils.log_utils",
        "from libero.libero.envs import TableArena",
        "from libero.libero.envs.bddl_base_domain import register_problem",
        "import libero.libero; libero.libero.get_assets_path()",
    ],
)
def test_an_import_that_is_not_covered_says_so(python, line):
    assert "is not covered" in python(line, *RUN, "script.py").stderr.splitlines()[-1]


def test_suites_list_upstreams_tasks_in_its_orders():
    suite = benchmark.get_benchmark("LIBERO_10")(task_order_index=1)
    name = lm.get_suite_task_names("libero_10")[4]
    language = name.removeprefix("LIVING_ROOM_SCENE5_").replace("_", " ")
    task = (name, language, "Libero", "libero_10", f"{name}.bddl", f"{name}.pruned_init")
    assert suite.get_task(0) == task
    assert Path(suite.get_task_bddl_file_path(0)).is_file()
    assert suite.get_task_demonstration(0) == f"libero_10/{name}_demo.hdf5"
    counts = [make().n_tasks for make in benchmark.get_benchmark_dict().values()]
    assert counts == [10, 10, 10, 90, 10, 100]
    with pytest.raises(lm.LiberoError, match="Unknown suite 'libero'"):
        benchmark.get_benchmark("libero")
    with pytest.raises(lm.LiberoError, match="libero_10 has tasks 0 to 9, not 10"):
        suite.get_task(10)


def test_a_script_can_make_a_suite_of_its_own_from_the_tables(monkeypatch):
    class Everything(benchmark.Benchmark):
        def __init__(self):
            super().__init__()
            self.name = "everything"
            maps = map(benchmark.task_maps.get, benchmark.libero_suites)
            self.tasks = [task for tasks in maps for task in tasks.values()]
            self.n_tasks = len(self.tasks)

    monkeypatch.setitem(benchmark.BENCHMARK_MAPPING, "everything", Everything)
    suite = benchmark.get_benchmark("EVERYTHING")()
    assert (suite.get_num_tasks(), suite.get_task_init_states(20).shape) == (130, (50, 79))
    assert benchmark.task_orders[1][:3] == [4, 6, 8]


def test_starts_are_those_of_upstreams_file():
    suite = benchmark.get_benchmark("libero_spatial")()
    task = suite.get_task(5)
    file = Path(get_libero_path("init_states"), task.problem_folder, task.init_states_file)
    np.testing.assert_array_equal(suite.get_task_init_states(5), read_pruned_init(file))


def test_datasets_stay_where_upstreams_config_has_them(tmp_path, monkeypatch):
    monkeypatch.setenv("LIBERO_CONFIG_PATH", str(tmp_path))
    assert get_libero_path("datasets").endswith("datasets")
    (tmp_path / "config.yaml").write_text("datasets: /data/demos\n")
    assert get_libero_path("datasets") == "/data/demos"


# Upstream samples its observation up to 4 ms before a step's end, when a falling object or a moving
# camera is a few millimetres away. A picture the wrong way round is off by 20 or more.
BARS = {
    "facts that differ": 0,
    "positions": 5e-3,
    "speeds": 0.05,
    "mean of 255": 3,
    "mean depth": 5e-4,
    "share of labels": 0.01,
}


@pytest.mark.slow
@pytest.mark.skipif(not UPSTREAM, reason="LIBERO_UPSTREAM_PYTHON does not name upstream's Python")
def test_one_script_is_given_the_same_on_upstream_and_here():
    found = differences(Path(UPSTREAM), "libero_goal/0", steps=10, resolution=64)
    assert len(found) > 100
    assert [each for each in found if not each.error <= BARS.get(each.measure, 0)] == []
    at_start = [each for each in found if each.key.startswith("start/") and "image" not in each.key]
    assert max(each.error for each in at_start) < 1e-3
