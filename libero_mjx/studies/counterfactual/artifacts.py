"""A task's folder, in which JSON is sealed by a hash and names each other file by its hash."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import mujoco

from libero_mjx._util.files import read_json, write_atomically, write_json
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.errors import LiberoError
from libero_mjx.physics.settings import EngineSettings
from libero_mjx.sim.settings import BEHAVIOUR_VERSIONS
from libero_mjx.studies.counterfactual.manifest import LIBERO_REVISION, SCHEMA_VERSION


def simulator_version(engine: str, renderer: str | None, specs: Sequence[TaskSpec] = ()) -> str:
    """What the results depend on, besides the task. Those of another are not reused."""
    engine = EngineSettings(engine, on_host=True).chosen_for(specs)
    return (
        f"libero@{LIBERO_REVISION}/libero_mjx-behaviour@{BEHAVIOUR_VERSIONS[engine]}"
        f"/mujoco@{mujoco.__version__}/engine@{engine}/renderer@{renderer or 'none'}"
    )


def json_sha256(content: Any) -> str:
    text = json.dumps(
        content, allow_nan=False, ensure_ascii=False, separators=(",", ":"), sort_keys=True
    )
    return hashlib.sha256(text.encode()).hexdigest()


def store(folder: Path, uri: str, content: bytes, prefix: str = "") -> dict[str, Any]:
    """Writes a file, and gives the fields that refer to it."""
    write_atomically(folder / uri, content)
    return reference(uri, content, prefix)


def reference(uri: str, content: bytes, prefix: str = "") -> dict[str, Any]:
    fields = {"uri": uri, "sha256": hashlib.sha256(content).hexdigest(), "size_bytes": len(content)}
    return {prefix + name: value for name, value in fields.items()}


def write_sealed(path: Path, content: dict[str, Any]) -> dict[str, Any]:
    content = {"schema_version": SCHEMA_VERSION} | content
    content["artifact_sha256"] = json_sha256(content)
    write_json(path, content)
    return content


def read_sealed(path: Path) -> dict[str, Any] | None:
    """The content, if it passed validation and it and every file that it names are intact."""
    try:
        content = read_json(path)
        sealed = {name: value for name, value in content.items() if name != "artifact_sha256"}
        is_sound = (
            content["artifact_sha256"] == json_sha256(sealed)
            and content["schema_version"] == SCHEMA_VERSION
            and content["validation"]["passed"] is True
            and _files_are_intact(path.parent.resolve(), content)
        )
    except (LiberoError, OSError, LookupError, TypeError, ValueError, RuntimeError):
        return None
    return content if is_sound else None


def _files_are_intact(folder: Path, content: Any) -> bool:
    for holder, prefix in _references(content):
        uri = holder[f"{prefix}uri"]
        path = (folder / uri).resolve()
        if not path.is_relative_to(folder) or path.stat().st_size != holder[f"{prefix}size_bytes"]:
            return False
        if not reference(uri, path.read_bytes(), prefix).items() <= holder.items():
            return False
        if prefix == "sidecar_" and not _files_are_intact(folder, read_json(path)):
            return False
    return True


def _references(content: Any) -> Iterator[tuple[dict[str, Any], str]]:
    if isinstance(content, dict):
        yield from ((content, name[:-3]) for name in content if name.endswith("uri"))
        content = list(content.values())
    if isinstance(content, list):
        for inner in content:
            yield from _references(inner)
