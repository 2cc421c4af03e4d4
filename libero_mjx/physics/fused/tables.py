"""Some scenes as the one block of constants that the kernel reads, and the memory that it needs."""

import dataclasses
from collections.abc import Mapping, Sequence

import mujoco
import numpy as np

from libero_mjx._warp.packing import PackedArrays, array_fields, lay_out, records
from libero_mjx.control import controller as control
from libero_mjx.physics.fused.colliders.boxes import MOST_HITS
from libero_mjx.physics.fused.data import Data, Env
from libero_mjx.physics.fused.geom_tables import dues_of, geom_tables
from libero_mjx.physics.fused.kernel import DIRECTORY_BYTES
from libero_mjx.physics.fused.link_tables import Links, link_tables
from libero_mjx.physics.fused.model import FREE, JOINTS, NOTHING, Controller, Model, Options, Tree
from libero_mjx.physics.fused.records import Poses, Spans
from libero_mjx.scene import panda

# In m/s. A resting object then lies within 1e-7 m of where it would with no sleep. MuJoCo's default
# of 1e-3 stops objects that upstream lets creep, and even 1e-4 changes how some episodes end.
SLEEP_TOLERANCE = 1e-6


@dataclasses.dataclass(frozen=True)
class Tables:
    words: np.ndarray  # int32
    env_fields: dict[str, slice]  # where each field of `Env` lies in a row
    scratch_bytes: int  # for each thread


def build_tables(
    models: Sequence[mujoco.MjModel],
    controller: control.Controller,
    *,
    max_contacts: int,
    sleep: bool,
    substeps: int,
) -> Tables:
    env_directory, _ = lay_out(Env, _env_lengths(models, controller), alignment=1)
    packed, directories, scratch_bytes = PackedArrays(len(models) * DIRECTORY_BYTES), [], 0
    for model in models:
        links = Links(model)
        arrays = link_tables(model, links) | geom_tables(model, links)
        arrays["trees"] = _trees(model, links, arrays["clusters"], sleep)
        arrays["controller"] = _controller(model, links, controller)
        arrays["option"] = records(
            Options,
            1,
            timestep=model.opt.timestep,
            gravity=model.opt.gravity,
            impratio=model.opt.impratio,
            sleep_tolerance=SLEEP_TOLERANCE,
            substeps=substeps,
        )
        data_directory, size = lay_out(Data, _data_lengths(model, arrays, max_contacts))
        directories += [packed.add(Model, arrays), data_directory, env_directory]
        scratch_bytes = max(scratch_bytes, size)

    words, head = np.frombuffer(packed.content, np.int32), np.concatenate(directories).ravel()
    words[: len(head)] = head
    env_fields = {
        name: slice(offset // dtype.itemsize, offset // dtype.itemsize + length)
        for (name, dtype), (offset, length) in zip(
            array_fields(Env).items(), env_directory.tolist(), strict=True
        )
    }
    return Tables(words, env_fields, scratch_bytes)


def _trees(model: mujoco.MjModel, links: Links, clusters: np.ndarray, sleep: bool) -> np.ndarray:
    count, sizes = model.ntree, model.tree_dofnum
    is_object = model.jnt_type[model.dof_jntid[model.tree_dofadr]] == FREE
    entries = _triangle(sizes)
    return records(
        Tree,
        count,
        links=Spans.of(links.trees[: links.world], count),
        dofs=Spans.of(model.dof_treeid, count),
        clusters=Spans.of(clusters["tree"][clusters["tree"] != NOTHING], count),
        mass_start=np.cumsum(entries) - entries,
        scale=np.where(is_object, np.cumsum(is_object), NOTHING),
        may_sleep=sleep & (np.arange(count) > 0),  # the first is the robot
    )


def _controller(model: mujoco.MjModel, links: Links, controller: control.Controller) -> np.ndarray:
    gains, home = controller.gains._asdict(), controller.homes
    grip = links.data.site(panda.GRIP_SITE)
    at_home = {
        "grip": Poses(home.grip_pos, home.grip_rot),
        "jacobian": np.roll(home.jacobian, 3, axis=1).swapaxes(1, 2),
        "mass": home.mass[:, *np.tril_indices(JOINTS)],
        "qpos": home.qpos,
        "qvel": 0,
    }
    return records(
        Controller,
        len(home.qpos),
        **gains,
        law=controller.law,
        home=at_home,
        base=links.data.body(panda.BASE_BODY).xpos,
        grip=links.in_link(model.site_bodyid[grip.id], grip.xpos, grip.xmat),
    )


def _env_lengths(
    models: Sequence[mujoco.MjModel], controller: control.Controller
) -> dict[str, int]:
    sizes = [(m.nq, m.nv, m.ntree, m.nmocap, np.sum(m.jnt_type == FREE)) for m in models]
    nq, nv, trees, fixtures, objects = np.max(sizes, axis=0).tolist()
    return dict.fromkeys(("scene", "fault"), 1) | {
        "qpos": nq,
        "qvel": nv,
        "warm_start": nv,
        "sleep": trees,
        "scales": 1 + objects,
        "fixture_poses": 7 * fixtures,
        "command": control.JOINT_MEMORY + controller.memory_size,
    }


def _data_lengths(
    model: mujoco.MjModel, arrays: Mapping[str, np.ndarray], max_contacts: int
) -> dict[str, int]:
    pairs, clusters = arrays["pairs"], arrays["clusters"]
    per_dof = "qvel qacc axes bias force slots acceleration imbalance gradient direction"
    return dict.fromkeys([*per_dof.split(), "mass_direction", "columns"], model.nv) | {
        "qpos": model.nq,
        "trees": model.ntree,
        "links": model.njnt + 1 + model.nmocap,
        "subtrees": model.njnt,
        "mass": _triangle(model.tree_dofnum).sum(),
        "clusters": len(clusters),
        "near": len(pairs),
        "dues": dues_of(clusters, pairs["large"], pairs["small"]).sum(),
        "hits": MOST_HITS,
        "contacts": max_contacts,
        "patches": min(len(pairs), max_contacts),
        "island_trees": model.ntree,
        "island_patches": min(len(pairs), max_contacts),
        "rows": np.count_nonzero(model.dof_frictionloss) + 2 * model.jnt_limited.sum(),
        "hessian": model.nv * (model.nv + 1) // 2,
    }


def _triangle(sizes: np.ndarray) -> np.ndarray:
    return sizes * (sizes + 1) // 2
