"""Writes a run's results as JSON, CSV and one self-contained HTML page."""

import base64
import csv
import dataclasses
import hashlib
import io
import json
import re
from pathlib import Path
from typing import Any

import jinja2

from libero_mjx._util.files import write_atomically, write_json
from libero_mjx._util.grouping import grouped
from libero_mjx.evaluation.results import display
from libero_mjx.evaluation.results.folder import FORMAT_VERSION
from libero_mjx.evaluation.results.records import Record
from libero_mjx.evaluation.results.results import Results
from libero_mjx.evaluation.results.stalls import stalls

_MOST_LISTED = 200


def write_reports(folder: Path, results: Results) -> None:
    write_json(folder / "results.json", {"format_version": FORMAT_VERSION} | results.to_json(), 1)
    for name, text in (("episodes.csv", _csv(results)), ("report.html", _html(folder, results))):
        write_atomically(folder / name, text.encode(errors="replace"))


def clip_path(folder: Path, record: Record) -> Path:
    """By a hash, since a task's name is the user's text."""
    digest = hashlib.sha256(json.dumps([*record.key, record.arm]).encode()).hexdigest()
    return folder / "clips" / f"{digest[:20]}.webp"


def episode_path(folder: Path, record: Record, part: int = 0) -> Path:
    """`episodes/TASK/seed_N.npz`, with a hash for whatever cannot be spelt in a path."""

    def spelt(text: str, *more: str) -> str:
        plain = re.sub(r"[^\w-]", "_", text, flags=re.ASCII)[:200]
        digest = hashlib.sha256(json.dumps([text, *more]).encode()).hexdigest()[:12]
        return plain if plain == text and not any(more) else f"{plain}_{digest}"

    name = spelt(f"seed_{record.seed}", record.case, record.checkpoint, record.arm)
    return (
        folder / "episodes" / spelt(record.task) / f"{name}{f'.part_{part + 1}' * bool(part)}.npz"
    )


def _csv(results: Results) -> str:
    def cell(value: Any) -> Any:
        if isinstance(value, tuple | dict):
            return json.dumps(value)
        # A spreadsheet would run text that begins like a formula.
        is_formula = isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r"))
        return f"'{value}" if is_formula else value

    file = io.StringIO()
    writer = csv.writer(file)
    names = [field.name for field in dataclasses.fields(Record)]
    writer.writerow(names)
    writer.writerows([cell(getattr(record, name)) for name in names] for record in results.records)
    return file.getvalue()


def _html(folder: Path, results: Results) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True
    )
    unsuccessful = [record for record in results.records if not record.success]
    clips = [(record, clip_path(folder, record)) for record in results.records]
    filmed = set(folder.glob("clips/*"))
    longest = max((record.step for record in results.records), default=0) or 1
    return templates.get_template("report.html.jinja").render(
        display=display,
        results=results,
        total=results.total,
        is_pooled=len({(record.checkpoint, record.arm) for record in results.records}) > 1,
        curves=_curves(results, longest),
        longest=longest,
        clips=grouped(
            (
                (r, base64.b64encode(path.read_bytes()).decode())
                for r, path in clips
                if path in filmed
            ),
            lambda clip: clip[0].task,
        ),
        stalls=stalls(results)[:_MOST_LISTED],
        unsuccessful=unsuccessful[:_MOST_LISTED],
        unlisted=max(len(unsuccessful) - _MOST_LISTED, 0),
        settings=json.dumps({"settings": results.settings, "machine": results.machine}, indent=1),
    )


def _curves(results: Results, longest: int) -> dict[str, list[tuple[float, float]]]:
    """The share of episodes that have succeeded by each step, with both axes from 0 to 1."""
    scored = [record for record in results.records if record.success is not None]
    curves = {}
    for key, records in grouped(scored, lambda r: (r.checkpoint, r.arm, r.suite)).items():
        ends = grouped((record for record in records if record.success), lambda r: r.step)
        points = [(0.0, 0.0)]
        for step in sorted(ends):
            share = points[-1][1]
            points += [
                (step / longest, share),
                (step / longest, share + len(ends[step]) / len(records)),
            ]
        curves[", ".join(filter(None, key)) or "all tasks"] = [*points, (1.0, points[-1][1])]
    return curves
