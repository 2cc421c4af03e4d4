"""Makes contacts on today's MuJoCo behave as they do on upstream's MuJoCo 2.3.7."""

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
