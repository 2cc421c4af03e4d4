"""Runs the checks and the trials, and picks the settings to use. The report is plain JSON."""

import dataclasses
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from libero_mjx import __version__
from libero_mjx._jax.devices import can_call_host, on_cpu
from libero_mjx._jax.machine import describe_machine
from libero_mjx._warp.cuda import warp_has_gpu
from libero_mjx.doctor import trials
from libero_mjx.doctor.checks import check_machine, jax_starts
from libero_mjx.errors import UnavailableError
from libero_mjx.render import gl_context

Row = dict[str, Any]
_VARIABLES = ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES", "MUJOCO_GL", "XLA_FLAGS")
# The bars of docs/fidelity.md, in metres, and the worst errors of docs/cameras.md with some room.
_MOST_DRIFT = {"fused": 0.001, "mjx": 0.01, "cpu": 0.01}
_MOST_ERROR = {"opengl": 0, "raster": 1, "opengl_fast": 4, "warp": 6, "warp_fast": 7}
_MOST_DRAWN_ON_HOST = 8  # envs: OpenGL in software takes a second for five pictures
_FAITHFUL_ERROR = 1  # out of 255


class Candidate(NamedTuple):
    name: str
    device: str  # "cpu", "gpu" or `trials.BOTH`
    left_out: str | None = None  # why


def examine(with_trials: bool, on_trial: Callable[[Candidate], None]) -> Row:
    findings = list(check_machine())
    report: Row = {
        "format_version": 1,
        "machine": describe_machine()
        if all(map(jax_starts, findings))
        else {"libero_mjx": __version__},
        "environment": {name: os.environ[name] for name in _VARIABLES if name in os.environ},
        "checks": list(map(dataclasses.asdict, findings)),
        "engines": [],
        "renderers": [],
        "settings": {},
    }
    is_sound = all(finding.status != "problem" for finding in findings)
    if with_trials and is_sound:
        report["engines"], report["renderers"] = _engine_rows(on_trial), _renderer_rows(on_trial)
        report["settings"] = settings_to_use(report["engines"], report["renderers"])
    statuses = {row["status"] for row in (*report["engines"], *report["renderers"])}
    report["ok"] = is_sound and statuses.isdisjoint({"fails", "differs"})
    return _without_home(report)


def settings_to_use(engines: Sequence[Row], renderers: Sequence[Row]) -> Row:
    """For `make`: at each batch size, the fastest engine that agrees, and faithful pictures."""
    engines = [row for row in engines if row["status"] == "agrees"]
    faithful = [r for r in renderers if r["status"] == "agrees" and r["error"] <= _FAITHFUL_ERROR]
    settings: Row = {}
    for batch in ("small", "large") if engines else ():
        engine = max(engines, key=lambda row: row[batch]["per_second"])
        chosen = {"engine": engine["name"], "device": engine["device"]}
        # A program on the GPU reaches OpenGL, but draws with the other renderers on the GPU.
        program = "cpu" if engine["device"] == "cpu" else "gpu"
        usable = [r for r in faithful if r["device"] == program or r["name"] == "opengl"]
        if usable:
            chosen["renderer"] = max(usable, key=lambda row: row[batch]["per_second"])["name"]
        settings[batch] = chosen
    return settings


def _engine_rows(on_trial: Callable[[Candidate], None]) -> list[Row]:
    no_host = _why_not_on_host()
    candidates = [Candidate("fused", "cpu", no_host), Candidate("cpu", "cpu", no_host)]
    if warp_has_gpu():
        candidates += [Candidate("fused", "gpu"), Candidate("mjx", "gpu")]
        candidates.append(Candidate("fused", trials.BOTH, no_host))
    else:
        candidates.append(Candidate("mjx", "cpu", "It is too slow without a GPU."))
    rows = []
    for candidate in candidates:
        sizes = 8, 4096 if warp_has_gpu() and candidate.name != "cpu" else 256
        row, trial = _tried(trials.try_engine, candidate, sizes, on_trial)
        if trial:
            is_close = trial.drift <= _MOST_DRIFT[candidate.name]
            agrees = is_close and trial.successes == trial.episodes and not trial.faults
            row |= {name: getattr(trial, name) for name in ("successes", "episodes", "faults")}
            row |= {"drift_mm": 1000 * trial.drift, "status": "agrees" if agrees else "differs"}
        rows.append(row)
    return rows


def _renderer_rows(on_trial: Callable[[Candidate], None]) -> list[Row]:
    """Each is compared with the first that works."""
    no_opengl = _why_not_on_host() or (None if gl_context.backend() else "There is no OpenGL.")
    candidates = [
        Candidate("opengl", "cpu", no_opengl),
        Candidate("raster", "cpu", _why_not_on_host()),
        Candidate("opengl_fast", "cpu", no_opengl),
    ]
    if warp_has_gpu():
        candidates += [Candidate(name, "gpu") for name in ("raster", "warp", "warp_fast")]
    else:
        slow = "It is too slow without a GPU."
        candidates += [Candidate(name, "cpu", slow) for name in ("warp", "warp_fast")]
    rows, reference = [], None
    for candidate in candidates:
        sizes = 1, 256 if candidate.device == "gpu" else _MOST_DRAWN_ON_HOST
        row, trial = _tried(trials.try_renderer, candidate, sizes, on_trial)
        if trial:
            name, expected = reference = reference or (candidate.name, trial.pictures)
            error = float(np.abs(trial.pictures.astype(int) - expected).mean())
            is_blank = trial.pictures.min() == trial.pictures.max()
            agrees = error <= _MOST_ERROR[candidate.name] and not is_blank
            is_reference = expected is trial.pictures
            row["against"] = None if is_reference else name
            row |= {"error": error, "status": "agrees" if agrees else "differs"}
        rows.append(row)
    return rows


def _tried(
    function: Callable[..., Any],
    candidate: Candidate,
    sizes: Sequence[int],
    on_trial: Callable[[Candidate], None],
) -> tuple[Row, Any]:
    """The start of its row, and its trial if that ran to the end."""
    row: Row = {"name": candidate.name, "device": candidate.device}
    if candidate.left_out:
        return row | {"status": "left out", "reason": candidate.left_out}, None
    on_trial(candidate)
    try:
        trial = trials.in_new_process(function, candidate.name, candidate.device, sizes)
    except UnavailableError as error:
        return row | {"status": "fails", "reason": str(error)}, None
    for batch, size, rate in zip(("small", "large"), sizes, trial.rates, strict=True):
        row[batch] = {"envs": size, "per_second": rate}
    return row, trial


def _why_not_on_host() -> str | None:
    return None if on_cpu() or can_call_host() else "JAX_PLATFORMS leaves out the CPU."


def _without_home(report: Row) -> Row:
    """The folder often holds the user's name, and the report is made to be sent."""
    home = json.dumps(str(Path.home()) + os.sep).strip('"')
    return json.loads(json.dumps(report).replace(home, "~/")) if len(home) > 2 else report
