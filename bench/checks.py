"""The rows of the parity table that compare with recordings of upstream."""

import collections
import dataclasses
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import jax
import mujoco
import numpy as np
from rich.console import Console
from rich.table import Table

import libero_mjx as lm
from bench import colliders
from bench.settling import settling_errors
from bench.upstream import Upstream
from libero_mjx import catalog
from libero_mjx._util.grouping import grouped
from libero_mjx.scene.compiler import compile_scene, root_body
from libero_mjx.scene.layout import layout_of
from libero_mjx.scene.scenes import Scenes
from libero_mjx.starts.bundle import read_npz
from libero_mjx.starts.stored import load_corrections, load_starts, task_folder
from libero_mjx.training.replay import (
    Recording,
    Replay,
    first_state,
    load_episodes,
    replay,
    specs_of,
)

_SHARE_WHEN_SOFTENED = 0.95  # of successes, on the engines that lack upstream's box collider
_SAMPLE_SIZE = 40
# Three each of grasps, drawers and knobs, two doors, and a push.
EPISODE_SAMPLE = (
    "pick_up_the_black_bowl_between_the_plate_and_the_ramekin_and_place_it_on_the_plate",
    "pick_up_the_alphabet_soup_and_place_it_in_the_basket",
    "put_the_wine_bottle_on_top_of_the_cabinet",
    "open_the_middle_drawer_of_the_cabinet",
    "KITCHEN_SCENE10_close_the_top_drawer_of_the_cabinet",
    "KITCHEN_SCENE4_put_the_black_bowl_in_the_bottom_drawer_of_the_cabinet_and_close_it",
    "turn_on_the_stove",
    "KITCHEN_SCENE8_turn_off_the_stove",
    "KITCHEN_SCENE3_turn_on_the_stove_and_put_the_moka_pot_on_it",
    "KITCHEN_SCENE6_close_the_microwave",
    "KITCHEN_SCENE7_open_the_microwave",
    "push_the_plate_to_the_front_of_the_stove",
)


@dataclasses.dataclass(frozen=True)
class Check:
    name: str
    measured: str
    bar: str
    met: bool


def print_checks(checks: Iterable[Check]) -> list[Check]:
    """Each as it is known, and then all as a table."""
    results, table = [], Table("Check", "Measured", "Bar", "")
    for check in checks:
        print(f"{check.name}: {check.measured}", file=sys.stderr)
        table.add_row(check.name, check.measured, check.bar, "met" if check.met else "MISSED")
        results.append(check)
    Console(markup=False).print(table)
    return results


def scenes(files: Sequence[Path]) -> Check:
    worst = max(_scene_error(episode) for episode in load_episodes(files))
    return Check(
        f"{len(files)} scenes: masses, inertias, body and site poses",
        f"largest error {worst:.0e}",
        "1e-5",
        worst <= 1e-5,
    )


def _scene_error(episode: Recording) -> float:
    recorded, model = read_npz(episode.path), compile_scene(episode.spec)
    for kind, count in (("joint", model.njnt), ("body", model.nbody), ("site", model.nsite)):
        if [getattr(model, kind)(i).name for i in range(count)] != recorded[
            f"{kind}_names"
        ].tolist():
            return np.inf
    data = mujoco.MjData(model)
    data.qpos = episode.init_state[1 : 1 + model.nq]
    for name, (pos, quat) in episode.fixture_poses.items():
        mocap = model.body(root_body(name)).mocapid[0]
        data.mocap_pos[mocap], data.mocap_quat[mocap] = pos, quat
    mujoco.mj_kinematics(model, data)
    ours = {
        key: getattr(model, key)
        for key in ("body_mass", "body_inertia", "site_size", "jnt_qposadr")
    }
    ours |= {"body_xpos": data.xpos, "body_xquat": data.xquat, "site_xpos": data.site_xpos}
    ours |= {"site_xmat": data.site_xmat.reshape(-1, 3, 3)}
    return max(float(abs(values - recorded[key]).max()) for key, values in ours.items())


def goal_probes(files: Sequence[Path]) -> Check:
    episodes = load_episodes(files)
    suite = lm.make_suite(specs_of(episodes), engine="fused", protocol="raw")
    agree = []
    for episode in episodes:
        probes = read_npz(episode.path)
        for qpos, atoms in zip(probes["probe_qpos"], probes["probe_atoms"], strict=True):
            flat = np.zeros_like(episode.init_state)
            flat[1 : 1 + len(qpos)] = qpos
            state = first_state(suite, dataclasses.replace(episode, init_state=flat))
            agree += list(jax.device_get(state.goal)[: len(atoms)] == atoms)
    return Check(
        f"Goal probes of {len(files)} tasks",
        f"{sum(agree)} of {len(agree)} atoms agree",
        "99.8%",
        bool(np.mean(agree) >= 0.998),
    )


def free_motion(files: Sequence[Path], engine: str) -> Check:
    at_rest = [file for file in files if read_npz(file)["objects_at_rest"]]
    drifts = [result.arm_drift for result in _replay(load_episodes(at_rest), engine, repeats=0)]
    worst = float(np.max(np.array(drifts, float)))
    return Check(
        f"{len(at_rest)} free-motion traces on {engine}",
        f"arm within {worst:.1e} rad",
        "1e-3 rad",
        worst <= 1e-3,
    )


def starts(task_names: Sequence[str]) -> list[Check]:
    scenes = Scenes(catalog.resolve_tasks(task_names))
    raw, corrected = (
        settling_errors(
            scenes,
            {
                task_id: load_starts(
                    spec, scenes.model_of(task_id), task_folder(spec), is_corrected
                )
                for task_id, spec in enumerate(scenes.specs)
            },
        )
        for is_corrected in (False, True)
    )
    raw_metres, metres = (
        np.concatenate([e.metres.ravel() for e in run.values()]) for run in (raw, corrected)
    )
    close = float(np.mean(raw_metres <= 0.003))
    count = sum(
        len(rows) for spec in scenes.specs for rows in load_corrections(task_folder(spec)).values()
    )
    bowl_task = scenes.specs.index(catalog.get_task_spec("libero_spatial/5"))
    bowl = scenes.specs[bowl_task].object_names.index("akita_black_bowl_1")
    (raw_mm, raw_degrees), (mm, degrees) = (
        (
            float(1000 * run[bowl_task].metres[:, bowl].max()),
            float(run[bowl_task].degrees[:, bowl].max()),
        )
        for run in (raw, corrected)
    )
    return [
        Check(
            f"{len(metres)} objects after 10 settling steps",
            f"{close:.2%} within 3 mm with no corrections ({np.mean(metres <= 0.003):.2%} with)",
            "99.9%",
            close >= 0.999,
        ),
        Check(
            "The bowl of libero_spatial/5, worst start",
            f"{mm:.1f} mm, {degrees:.1f}° ({raw_mm:.1f} mm, {raw_degrees:.1f}° uncorrected)",
            "3 mm, 3°",
            mm <= 3 and degrees <= 3,
        ),
        Check(
            "Objects with a start correction",
            f"{count} ({count / len(metres):.2%})",
            "3%",
            count <= 0.03 * len(metres),
        ),
    ]


def box_pairs(folder: Path, upstream: Upstream | None) -> Check:
    """Without upstream, `folder` is the sample whose contacts are recorded."""
    counts: collections.Counter[tuple[str, bool]] = collections.Counter()
    for episode in load_episodes([folder]):
        every = 1 if upstream else colliders.RECORDED_EVERY
        if upstream:
            theirs = colliders.upstream_contacts(upstream, episode)
        else:
            key = f"episodes/{episode.spec.name}"
            theirs = read_npz(colliders.RECORDED, [key])[key]
        counts.update(colliders.episode_agreement(episode, theirs, every))
    totals = {kind: counts[kind, True] + counts[kind, False] for kind, _ in sorted(counts)}
    shares = {kind: counts[kind, True] / total for kind, total in totals.items()}
    return Check(
        "Pairs met in the episodes whose contacts are upstream's",
        "; ".join(f"{kind}: {shares[kind]:.2%} of {total}" for kind, total in totals.items()),
        "99% of box pairs",
        shares["box and box"] >= 0.99,
    )


def scripted_episodes(folder: Path, engine: str) -> list[Check]:
    """Drift counts the recorded failures too."""
    episodes = load_episodes([folder])
    played = list(zip(episodes, _replay(episodes, engine, repeats=5), strict=True))
    results = [result for episode, result in played if episode.succeeded is not False]
    drifts = [
        result.object_drift
        for episode, result in played
        if episode.spec.suite_name in ("libero_spatial", "libero_object", "libero_goal")
    ]
    median, most = 1000 * np.percentile(np.array(drifts, float), [50, 90])
    most_allowed, share = (1, 1) if engine == "fused" else (10, _SHARE_WHEN_SOFTENED)
    return [
        _success_check(f"Scripted episodes on {engine}", results, share),
        Check(
            f"Objects' drift in the {len(drifts)} of spatial, object and goal on {engine}",
            f"{median:.3f} mm (median), {most:.2f} mm (90th percentile)",
            f"{most_allowed} mm",
            bool(most <= most_allowed),
        ),
    ]


def policy_episodes(folder: Path, engine: str) -> Check:
    results = _replay(_successful(folder), engine, repeats=5)
    share = 100 / 102 if engine == "fused" else _SHARE_WHEN_SOFTENED
    return _success_check(f"Policy episodes on {engine}", results, share)


def episode_sample(folder: Path, engine: str) -> Check:
    """`EPISODE_SAMPLE`, and then others from every suite, up to 40."""
    episodes = _successful(folder)
    sample = [episode for episode in episodes if episode.spec.name in EPISODE_SAMPLE]
    others = [episode for episode in episodes if episode.spec.name not in EPISODE_SAMPLE]
    count = min(len(others), _SAMPLE_SIZE - len(sample))
    sample += [others[index] for index in np.linspace(0, len(others) - 1, count, dtype=int)]
    # In a mixed batch, `mjx` would give each scene spare rows, which a CPU has to compute.
    by_scene = grouped(sample, lambda episode: layout_of(episode.spec)).values()
    results = [result for group in by_scene for result in _replay(group, engine, repeats=5)]
    name = f"Grasp, drawer, knob and door episodes on {engine}"
    return _success_check(name, results, _SHARE_WHEN_SOFTENED)


def _successful(folder: Path) -> list[Recording]:
    return [episode for episode in load_episodes([folder]) if episode.succeeded is not False]


def _success_check(name: str, results: list[Replay], share: float) -> Check:
    reached = sum(result.success for result in results)
    measured = f"{reached} of {len(results)} reach the goal, {sum(r.fault for r in results)} faults"
    return Check(name, measured, f"{share:.0%}", reached / len(results) >= share)


def _replay(episodes: list[Recording], engine: str, repeats: int) -> list[Replay]:
    return replay(
        lm.make_suite(specs_of(episodes), engine=engine, protocol="raw"), episodes, repeats
    )
