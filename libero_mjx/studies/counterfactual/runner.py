"""Goes through the tasks of a run, reuses what is intact, and keeps `index.json` up to date."""

import hashlib
import os
import urllib.parse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from libero_mjx import catalog
from libero_mjx._jax.devices import on_cpu, on_host
from libero_mjx._util.files import write_json
from libero_mjx._util.names import RENDERERS
from libero_mjx._util.progress import progress_bar
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import InvalidValueError, LiberoError, unknown, whole_number
from libero_mjx.physics.settings import EngineSettings
from libero_mjx.render import choice
from libero_mjx.sim.placement import place
from libero_mjx.studies.counterfactual.manifest import (
    DEFAULT_MANIFEST,
    SCHEMA_VERSION,
    Context,
    read_manifest,
)
from libero_mjx.studies.counterfactual.pilot import Pilot
from libero_mjx.studies.counterfactual.survey import Survey

MAX_HORIZON = 1000


class FailedTasksError(LiberoError, RuntimeError):
    def __init__(self, message: str, index: dict[str, Any]) -> None:
        super().__init__(message)
        self.index = index


def run_counterfactual(
    run_dir: str | os.PathLike[str],
    tasks: catalog.Task | Iterable[catalog.Task] | None = None,
    *,
    manifest: str | os.PathLike[str] | None = None,
    task_keys: Sequence[str] = (),
    num_starts: int | None = None,
    horizon: int = 8,
    pictures: bool = True,
    force: bool = False,
    engine: str | None = None,
    renderer: str = "auto",
    progress: bool = True,
) -> dict[str, Any]:
    """Runs the LIBERO-CF-Mini pilot, or its experiment on `tasks`, and returns `index.json`.

    A task that fails does not stop the others. The error is raised once they are done.

    Args:
        run_dir: The folder to write to. Tasks that are already there, and intact, are not rerun.
        tasks: A task, a suite or a list of either, to branch from every start, without pictures.
        manifest: For the pilot, a file in the published format. The default has its four tasks.
        task_keys: Some of the manifest's tasks.
        num_starts: With `tasks`, at most so many starts of each. The default is 50.
        horizon: The steps in each branch.
        pictures: Whether the pilot draws its two cameras.
        force: Reruns every task.
        engine: By default `"fused"`, on the host. `"mjx"` does not give the same bits in any
            batch, which validation asks for.
    """
    folder, horizon = Path(run_dir).expanduser(), whole_number("horizon", horizon, most=MAX_HORIZON)
    engine = EngineSettings(engine or "auto").engine
    if renderer not in RENDERERS:
        raise unknown("renderer", renderer, RENDERERS)
    all_on_host = place(1, {"engine": engine, "renderer": renderer}).all_on_host
    index: dict[str, Any] = {"schema_version": SCHEMA_VERSION, "horizon": horizon}
    study: Any
    chosen: dict[str, Any]
    if tasks is None:
        if num_starts is not None:
            raise InvalidValueError("A manifest names one start for each task: drop num_starts.")
        path = DEFAULT_MANIFEST if manifest is None else Path(manifest).expanduser()
        chosen = _selected(read_manifest(path), task_keys)
        if pictures and renderer == "auto":  # by name, so that no other's pictures are reused
            renderer = choice.automatic(all_on_host or on_cpu())
        study = Pilot(horizon, engine, renderer if pictures else None)
        index["manifest"] = str(path)
        index["manifest_sha256"] = hashlib.sha256(path.read_bytes()).hexdigest()
    else:
        if manifest is not None or task_keys:
            raise InvalidValueError("Give either tasks, or a manifest and its keys, but not both.")
        starts = whole_number("num_starts", 50 if num_starts is None else num_starts, most=10_000)
        chosen = _by_key(catalog.resolve_any(tasks))
        study = Survey(list(chosen.values()), starts, horizon, engine)

    records: list[dict[str, Any]] = []
    index |= {"selected_task_keys": list(chosen), "completed": 0, "failed": 0, "tasks": records}
    with on_host(all_on_host), progress_bar("Branching", len(chosen), progress) as advance:
        for key, task in chosen.items():
            records.append({"key": key} | _record(study, task, folder / key, force))
            index["failed" if records[-1]["status"] == "failed" else "completed"] += 1
            write_json(folder / "index.json", index, indent=1)
            advance(1)
    if failures := [f"  {r['key']}: {r['error']}" for r in records if r["status"] == "failed"]:
        heading = f"{len(failures)} of {len(records)} tasks failed; see {folder / 'index.json'}."
        raise FailedTasksError("\n".join([heading, *failures[:5]]), index)
    return index


def _record(study: Pilot | Survey, task: Any, folder: Path, force: bool) -> dict[str, Any]:
    try:
        cached = None if force else study.cached(task, folder)
        artifact = cached or study.generate(task, folder)
    except (LiberoError, OSError) as error:
        return {"status": "failed", "error_type": type(error).__name__, "error": str(error)}
    record = {"status": "cache-hit" if cached else "generated"}
    record |= {name: artifact[name] for name in ("artifact_sha256", "metrics", "validation")}
    if not artifact["validation"]["passed"]:
        problem = "The same state and actions did not give the same future."
        record |= {"status": "failed", "error_type": "ValidationError", "error": problem}
    return record


def _selected(contexts: list[Context], keys: Sequence[str]) -> dict[str, Context]:
    by_key = {context.key: context for context in contexts}
    keys = [keys] if isinstance(keys, str) else list(keys)
    for key in keys:
        if key not in by_key:
            raise unknown("task key", key, by_key)
        if keys.count(key) > 1:
            raise InvalidValueError(f"The task key {key!r} is given twice.")
    return {key: by_key[key] for key in keys or by_key}


def _by_key(specs: Sequence[TaskSpec]) -> dict[str, TaskSpec]:
    by_key: dict[str, TaskSpec] = {}
    for spec in specs:
        key = urllib.parse.quote(f"{spec.suite_name or 'custom'}-{spec.name}", safe="")
        if by_key.setdefault(key, spec) != spec:
            raise InvalidValueError(f"Two different tasks are named {spec.name!r}.")
    return by_key
