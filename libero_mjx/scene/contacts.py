"""Makes contacts on today's MuJoCo behave as they do on upstream's MuJoCo 2.3.7."""

import itertools
import math

import mujoco
import numpy as np

_BOX = mujoco.mjtGeom.mjGEOM_BOX
_DEFAULT_WIDTH = 0.001
_HAND_GEOMS = (
    "gripper0_hand_collision",
    "gripper0_finger1_collision",
    "gripper0_finger2_collision",
    "gripper0_finger1_pad_collision",
    "gripper0_finger2_pad_collision",
)

# Close enough to need a mesh test at every substep, yet apart over the whole range of the joints.
NEVER_TOUCH = (
    ("robot0_link0", "robot0_link1"),
    ("robot0_link2", "robot0_link4"),
    ("robot0_link3", "robot0_link5"),
    ("robot0_link6", "gripper0_right_gripper"),
)


def soften_boxes(scene: mujoco.MjSpec) -> None:
    """Gives box-box contacts half their stiffness, and leaves the others as they are.

    MuJoCo before 3.4 reported half the true depth of two overlapping boxes. Stiffness goes with
    1 / ratio², and impedance with depth / width, so scaling both on every box restores the old
    forces. A contact takes the mean of its two geoms, so the other shapes move the opposite way.
    """
    for geom in scene.geoms:
        if geom.type == _BOX:
            geom.solref[1] *= math.sqrt(2)
            geom.solimp[2] *= 2
        else:
            geom.solref[1] -= math.sqrt(2) - 1
            geom.solimp[2] = max(geom.solimp[2] - _DEFAULT_WIDTH, 1e-9)


def pin_hand_on_floor(scene: mujoco.MjSpec) -> None:
    """Keeps the file's values between hand and floor, where `soften_boxes` would not cancel out."""
    floor = scene.geom("floor")
    for geom in map(scene.geom, _HAND_GEOMS):
        sliding, torsional, rolling = np.maximum(floor.friction, geom.friction)
        scene.add_pair(
            geomname1=floor.name,
            geomname2=geom.name,
            condim=max(floor.condim, geom.condim),
            friction=(sliding, sliding, torsional, rolling, rolling),
            solref=(floor.solref + geom.solref) / 2,
            solimp=(floor.solimp + geom.solimp) / 2,
        )


def filter_pairs(scene: mujoco.MjSpec) -> None:
    """Spells out which bodies never collide.

    MuJoCo skips a body and its parent unless the parent is fixed to the world. Upstream's fixtures
    are, so a drawer stops at the back of its cabinet. Ours are mocap bodies, which do not count
    as fixed, so the built-in filter would let the drawer pass through.
    """
    scene.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_FILTERPARENT)
    # For each body, the jointed bodies from the world down to it.
    joints_above: dict[str, tuple[str, ...]] = {"world": ()}
    for body in scene.bodies[1:]:
        joints_above[body.name] = joints_above[body.parent.name] + (body.name,) * bool(body.joints)
    solid = [
        body.name for body in scene.bodies if any(g.contype or g.conaffinity for g in body.geoms)
    ]
    for parent, child in itertools.permutations(solid, 2):
        if joints_above[parent] and joints_above[parent] == joints_above[child][:-1]:
            scene.add_exclude(bodyname1=parent, bodyname2=child)
    for first, second in NEVER_TOUCH:
        scene.add_exclude(bodyname1=first, bodyname2=second)


def colliding_pairs(model: mujoco.MjModel) -> np.ndarray:
    """For each two geoms, whether they can. Its exclusions hold the parents and children."""
    bodies = model.geom_bodyid
    is_excluded = np.zeros((model.nbody, model.nbody), bool)
    is_excluded[np.divmod(model.exclude_signature, 1 << 16)] = True
    allowed = (model.geom_contype[:, None] & model.geom_conaffinity) != 0
    moves, welded_to = model.body_treeid[bodies] >= 0, model.body_weldid[bodies]
    return (
        (allowed | allowed.T)
        & (moves[:, None] | moves)
        & (welded_to[:, None] != welded_to)
        & ~(is_excluded | is_excluded.T)[np.ix_(bodies, bodies)]
    )
