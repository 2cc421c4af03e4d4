"""Compares with LIBERO-Plus's own code, and exits with 1 if a bar is missed.

    bench/upstream/install-plus upstream
    python -m bench.plus upstream [--only KIND ...]

Lights, added objects and Plus's own textures are compared on made-up files.
"""

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

import libero_mjx as lm
from bench.checks import Check, print_checks
from bench.made_up_assets import make_up_assets
from bench.upstream import Upstream
from libero_mjx import catalog
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.perturbations.plus_names import CATEGORIES, NOISES, SUITES
from libero_mjx.protocols import HOLD_OPEN
from libero_mjx.render import corruptions
from libero_mjx.starts.stored import official_starts

SIZE, TASKS_OF_A_KIND = 256, 10
_CAMERAS = ("agentview", "eye_in_hand")
_MADE_UP = {"made-up-light": "light", "made-up-textures": "background", "made-up-objects": "layout"}
KINDS = (*(kind for kind in CATEGORIES if kind != "light"), *_MADE_UP, "corruptions")
_MOTION, _FOG, _GLASS = 0, 3, 4


def sample_of(kind: str) -> list[TaskSpec]:
    """Spread over the four suites, among the tasks that do or do not need Plus's assets."""
    specs = catalog.resolve_any([f"plus:{suite}:{_MADE_UP.get(kind, kind)}" for suite in SUITES])
    specs = tuple(spec for spec in specs if bool(spec.missing) == (kind in _MADE_UP))
    return [specs[i] for i in np.linspace(0, len(specs) - 1, TASKS_OF_A_KIND, dtype=int)]


def compared(kind: str, specs: Sequence[TaskSpec], plus: Upstream, root: Path) -> Iterator[Check]:
    """From each task's first start, after ten settling steps."""
    suite = lm.make_suite(specs, protocol="openvla", renderer="opengl")

    def clean(state: lm.State, name: str) -> np.ndarray:
        return np.asarray(suite.simulator.cameras.render(state, name, SIZE, is_corrupted=False))[
            ::-1
        ]

    cameras, hands, pictures, at_the_end = [], [], [], []
    for task_id, spec in enumerate(specs):
        starts = official_starts(spec, suite.simulator.scenes.model_of(task_id), corrected=True)
        fixtures = suite.instance_names[task_id][2 + len(spec.object_names) :]
        folder = root / "bddl_files" / (spec.suite_name or "").removeprefix("plus:")
        theirs = plus.ask(
            "settled",
            bddl=str(folder / f"{spec.name}.bddl"),
            state=starts.flat_states()[0].tolist(),
            fixtures=dict(zip(fixtures, starts.fixture_poses[0].tolist(), strict=True)),
            actions=[HOLD_OPEN] * 10,
            size=SIZE,
        )
        if theirs["language"] != spec.language_instruction:
            raise AssertionError(f"{spec.name} says {theirs['language']!r} in Plus.")
        state = suite.reset_to(0, task_id)
        last = suite.reset_from(
            theirs["at_the_end"]["state"], starts.fixture_poses[0], task_id=task_id
        )
        camera, (pos, quat) = suite.camera(state), np.split(np.array(theirs["camera"]), [3])
        turn = min(abs(camera.quat - sign * quat).max() for sign in (1, -1))
        cameras.append(max(abs(camera.pos - pos).max(), turn))
        hands.append(1000 * np.linalg.norm(state.obs["eef_pos"] - np.array(theirs["hand"])))
        for name in _CAMERAS:
            at_the_end.append(abs(clean(last, name) - theirs["at_the_end"][name]).mean())
            noise = spec.perturbation.corruption * (name == "agentview")
            if noise and theirs["draws"]:
                frame = with_their_draws(clean(state, name), noise, theirs["draws"])
            else:
                frame = np.asarray(suite.render(state, name, SIZE))[::-1]
            pictures.append(abs(frame - np.array(theirs[name])).mean())
    yield _worst(f"{kind}: camera pose", cameras, 1e-4, "")
    yield _worst(f"{kind}: hand after settling", hands, 1, " mm")
    mean = float(np.mean(pictures))
    measured = f"{mean:.2g} of 255, and {max(pictures):.2g} in the worst one"
    yield Check(f"{kind}: mean error of the pictures", measured, "1 of 255", mean <= 1)
    yield _worst(f"{kind}: of one picture, drawn from Plus's state", at_the_end, 1, " of 255")


def corruption_checks(plus: Upstream) -> Iterator[Check]:
    env = lm.make("libero_goal/8", renderer="raster")
    frame = np.asarray(env.render(env.reset_to(0), size=SIZE))[::-1]
    errors = []
    for noise in range(1, NOISES + 1):
        theirs = plus.ask("corrupted", frame=frame.tolist(), noise=noise)
        errors.append(abs(with_their_draws(frame, noise, theirs["draws"]) - theirs["frame"]).max())
    for corruption, own in zip(corruptions.CORRUPTIONS, np.reshape(errors, (5, -1)), strict=True):
        yield _worst(f"{corruption.apply.__name__}: any pixel at ten levels", own, 1, " of 255")


def with_their_draws(frame: np.ndarray, noise: int, drawn: list[Any]) -> np.ndarray:
    """`drawn` is in the order that Plus draws in."""
    kind, level = divmod(noise - 1, corruptions.LEVELS)
    draws: Any = np.float32(45 * drawn[0]) if kind == _MOTION else None
    if kind == _FOG:
        draws = np.zeros((corruptions.FOG_SIZE,) * 2, np.float32)
        for halving, (centres, on_rows, on_columns) in enumerate(zip(*[iter(drawn)] * 3)):  # noqa: B905
            grid = draws[:: len(draws) >> halving + 1, :: len(draws) >> halving + 1]
            grid[1::2, 1::2], grid[::2, 1::2], grid[1::2, ::2] = centres, on_rows, on_columns
    if kind == _GLASS:
        reach, passes = corruptions.GLASS_REACH[level], corruptions.GLASS_PASSES[level]
        draws = np.zeros((3, *frame.shape[:2], 2), np.int32)
        visited = draws[:passes, SIZE - reach : reach : -1, SIZE - reach : reach : -1, ::-1]
        visited[:] = np.reshape(drawn, visited.shape)
    return np.array(jax.jit(corruptions.CORRUPTIONS[kind].apply)(frame, level, draws), int)


def _worst(name: str, errors: Sequence[Any], bar: float, unit: str) -> Check:
    worst = float(np.max(errors))
    return Check(name, f"{worst:.2g}{unit} at worst", f"{bar:g}{unit}", worst <= bar)


def run(kinds: Sequence[str], upstream: Path) -> Iterator[Check]:
    root = upstream.absolute() / "plus"
    samples = {kind: sample_of(kind) for kind in kinds if kind != "corruptions"}
    os.environ["LIBERO_MJX_PLUS"] = str(root / "assets")
    with Upstream(upstream / "python", worker="plus_worker.py") as plus:
        for kind, specs in samples.items():
            for spec in specs if kind in _MADE_UP else ():
                make_up_assets(spec, root / "assets")
            yield from compared(kind, catalog.resolve_tasks([x.name for x in specs]), plus, root)
        if "corruptions" in kinds:
            yield from corruption_checks(plus)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("upstream", type=Path, help="the folder of upstream's install")
    parser.add_argument("--only", nargs="+", choices=KINDS, default=KINDS)
    args = parser.parse_args()
    return int(not all(check.met for check in print_checks(run(args.only, args.upstream))))


if __name__ == "__main__":
    sys.exit(main())
