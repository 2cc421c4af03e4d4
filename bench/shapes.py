"""Every two kinds of shape, pressed together at random, through the colliders of `fused` alone."""

import itertools

import mujoco
import numpy as np
import warp as wp
from scipy.spatial.transform import Rotation

from libero_mjx._warp.packing import records
from libero_mjx.physics.fused.algebra import Pose, real
from libero_mjx.physics.fused.colliders.boxes import MOST_HITS
from libero_mjx.physics.fused.colliders.dispatch import collide_shapes
from libero_mjx.physics.fused.data import Hit
from libero_mjx.physics.fused.geom_tables import geom_tables
from libero_mjx.physics.fused.link_tables import Links
from libero_mjx.physics.fused.model import Shape, Vertex

wp.set_module_options({"enable_backward": False})

# In MuJoCo's order. The two geoms of a pair have different sizes.
_SIZES = {
    "plane": ("1 1 1", None),
    "sphere": ("0.03", "0.02"),
    "capsule": ("0.015 0.04", "0.02 0.03"),
    "ellipsoid": ("0.04 0.02 0.03", "0.015 0.03 0.025"),
    "cylinder": ("0.035 0.02", "0.02 0.04"),
    "box": ("0.04 0.025 0.015", "0.02 0.03 0.035"),
    "mesh": (None, None),
}
PAIRS = list(itertools.combinations_with_replacement(_SIZES, 2))[1:]
_DEEPEST = 0.002


def scene_of(first: str, second: str) -> str:
    """The first shape lies at the origin, and the second is free."""
    turns = np.arange(24)
    heights = np.linspace(-0.95, 0.95, len(turns))
    rings = np.sqrt(1 - heights**2) * [np.cos(2.4 * turns), np.sin(2.4 * turns)]
    vertices = (np.vstack([rings, heights]).T * (0.04, 0.03, 0.02)).round(4)
    a, b = (
        f'<geom type="{kind}" ' + (f'size="{size}"/>' if size else 'mesh="pebble"/>')
        for kind, size in ((first, _SIZES[first][0]), (second, _SIZES[second][1]))
    )
    return (
        f'<mujoco><asset><mesh name="pebble" vertex="{" ".join(map(str, vertices.flat))}"/></asset>'
        f"<worldbody>{a}<body><freejoint/>{b}</body></worldbody></mujoco>"
    )


def touching_poses(xml: str, count: int, seed: int = 0) -> np.ndarray:
    """Rows of qpos. Half of them are nearly square to the first shape, as things lie at rest."""
    model, rng = mujoco.MjModel.from_xml_string(xml), np.random.default_rng(seed)
    data, poses = mujoco.MjData(model), []
    square = Rotation.create_group("O")
    for index in range(count):
        turn = Rotation.from_rotvec(rng.normal(0, 0.02 if index % 2 else 2, 3))
        data.qpos[3:] = (turn * square[rng.integers(len(square))]).as_quat(scalar_first=True)
        outward = rng.normal(size=3)
        outward[2] = abs(outward[2]) + 0.2
        outward /= np.linalg.norm(outward)
        near, far = 0.0, 1.0
        for _ in range(20):
            middle = (near + far) / 2
            data.qpos[:3] = middle * outward
            mujoco.mj_kinematics(model, data)
            mujoco.mj_collision(model, data)
            near, far = (middle, far) if data.ncon else (near, middle)
        data.qpos[:3] -= rng.uniform(-0.1, 1) * _DEEPEST * outward
        poses.append(data.qpos.astype(np.float32))
    return np.array(poses)


@wp.kernel
def _collide(
    vertices: wp.array[Vertex],
    neighbours: wp.array[int],
    shapes: wp.array[Shape],
    frames: wp.array[Pose],
    poses: wp.array[Pose],
    hits: wp.array2d[Hit],
    counts: wp.array[int],
) -> None:
    at = wp.tid()
    count, _gap = collide_shapes(
        vertices, neighbours, shapes[0], shapes[1], frames[at], poses[at], real(0.0), hits[at]
    )
    counts[at] = count


def our_contacts(xml: str, positions: np.ndarray) -> np.ndarray:
    """Rows as in `bench.colliders`."""
    model = mujoco.MjModel.from_xml_string(xml)
    tables, data = geom_tables(model, Links(model)), mujoco.MjData(model)
    shapes = tables["geoms"]["shape"][np.argsort(tables["geoms"]["id"])]
    frames, poses = (records(Pose, len(positions), pos=0, rot=0) for _ in range(2))
    for frame, pose, data.qpos in zip(frames, poses, positions, strict=True):
        mujoco.mj_kinematics(model, data)
        origin, axes = data.geom_xpos[0], data.geom_xmat[0].reshape(3, 3)
        frame["pos"], frame["rot"] = origin, axes
        pose["pos"] = (data.geom_xpos[1] - origin) @ axes
        pose["rot"] = axes.T @ data.geom_xmat[1].reshape(3, 3)

    with wp.ScopedDevice("cpu"):
        hits, counts = wp.zeros((len(poses), MOST_HITS), Hit), wp.zeros(len(poses), int)
        hulls = wp.array(tables["vertices"], Vertex), wp.array(tables["neighbours"], int)
        inputs = [*hulls, wp.array(shapes, Shape), wp.array(frames, Pose), wp.array(poses, Pose)]
        wp.launch(_collide, len(poses), inputs, [hits, counts])
    is_found = (np.arange(MOST_HITS) < counts.numpy()[:, None]) & (hits.numpy()["distance"] < 0)
    found, index = hits.numpy()[is_found], np.nonzero(is_found)[0]
    places, normals = origin + found["pos"] @ axes.T, found["normal"] @ axes.T
    return np.column_stack([index, 0 * index, 0 * index + 1, found["distance"], places, normals])
