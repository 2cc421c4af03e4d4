import json
import os

import numpy as np
import pytest

from libero_mjx.cli import main
from libero_mjx.doctor import checks, report, trials
from libero_mjx.errors import UnavailableError
from libero_mjx.render import gl_context

H100 = "590.44.01, 9.0, NVIDIA H100 80GB HBM3"


def findings(capsys):
    status = main(["doctor", "--checks-only", "--json"])
    return status, {row["check"]: row for row in json.loads(capsys.readouterr().out)["checks"]}


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    def install(says, status=0):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{says}'\nexit {status}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)

    for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(checks, "on_cpu", lambda: True)
    monkeypatch.setattr(gl_context, "_probed", lambda: ("egl", "llvmpipe (LLVM 19)"))
    return install


@pytest.mark.parametrize(
    ("says", "status", "check", "mend"),
    [
        ("535.104.05, 8.0, NVIDIA A100-SXM4-40GB", 0, "Driver", "Install 580 or newer"),
        ("580.65.06, 7.0, Tesla V100-SXM2-16GB", 0, "Driver", "compute capability 7.5"),
        ("Driver/library version mismatch", 18, "Driver", "Restart the machine"),
        (H100, 0, "JAX", "libero-mjx[cuda]"),
        (H100, 0, "OpenGL", "libegl1"),
    ],
)
def test_each_finding_names_its_mend(nvidia_smi, capsys, says, status, check, mend):
    nvidia_smi(says, status)
    _, found = findings(capsys)
    assert list(found) == ["Driver", "JAX", "Warp", "OpenGL", "Files", "Cache"]
    assert found[check]["status"] == "warning" and mend in found[check]["mend"]


def test_files_that_cannot_be_had_are_a_problem_and_the_home_folder_is_not_named(
    nvidia_smi, capsys, monkeypatch
):
    def fetch(_):
        raise UnavailableError("Cannot write to /home/someone/.cache.")

    monkeypatch.setattr(checks, "fetch", fetch)
    monkeypatch.setattr(report.Path, "home", lambda: "/home/someone")
    status, found = findings(capsys)
    assert status == 1 and found["Files"]["found"] == "Cannot write to ~/.cache."
    assert "libero-mjx download" in found["Files"]["mend"]


@pytest.mark.slow
def test_a_trial_that_crashes_or_raises_is_reported():
    with pytest.raises(UnavailableError, match="died, with the status 3"):
        trials.in_new_process(os._exit, 3)
    with pytest.raises(UnavailableError, match="ValueError: invalid literal"):
        trials.in_new_process(int, "x")


def test_the_fastest_that_agrees_is_advised_and_what_differs_fails(nvidia_smi, monkeypatch, capsys):
    rates = {"cpu": [900, 9000], "cpu+gpu": [800, 8000], "gpu": [50, 90_000]}
    picture = np.arange(100, dtype=np.uint8)

    def made_up(function, name, device, sizes):
        if function is trials.try_renderer:
            error, slow = {"raster": (0, 1), "opengl": (0, 99)}.get(name, (3, 0.1))
            return trials.RendererTrial(picture + error, np.divide(rates[device], slow).tolist())
        if name == "cpu":
            raise UnavailableError("It broke.")
        drift, factor = (0.05, 2) if name == "mjx" else (0, 1)
        return trials.EngineTrial(4, 4, 0, drift, [factor * rate for rate in rates[device]])

    monkeypatch.setattr(trials, "in_new_process", made_up)
    monkeypatch.setattr(report, "warp_has_gpu", lambda: True)
    made = report.examine(True, lambda _: None)
    statuses = [row["status"] for row in made["engines"]]
    assert statuses == ["agrees", "fails", "agrees", "differs", "agrees"]
    assert made["settings"] == {
        "small": {"engine": "fused", "device": "cpu", "renderer": "raster"},
        "large": {"engine": "fused", "device": "gpu", "renderer": "raster"},
    }
    assert main(["doctor"]) == 1
    printed = capsys.readouterr().out
    assert "cpu, fails: It broke." in printed and printed.count("the reference") == 1


@pytest.mark.slow
def test_every_engine_and_renderer_that_runs_here_agrees(run):
    made = run("doctor")
    tried = {row["name"]: row for row in made["engines"] + made["renderers"] if "small" in row}
    assert made["ok"] and tried.keys() >= {"fused", "cpu", "raster"}
    assert tried["fused"]["successes"] == 4 and tried["fused"]["drift_mm"] < 1
    assert made["settings"]["small"]["engine"] == "fused"
