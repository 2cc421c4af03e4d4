"""Each stage of one substep of `fused`, against the same stage of MuJoCo's C engine."""

from types import SimpleNamespace

import mujoco
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, episode_of, random_actions

from bench.colliders import poses_of
from bench.probe import Probe
from libero_mjx.control.controller import Command
from libero_mjx.physics.fused.robot import drive_on_host, robot_tables
from libero_mjx.scene import panda
from libero_mjx.scene.compiler import compile_scene

TASKS = [
    BOWL_ON_PLATE,
    "KITCHEN_SCENE4_put_the_black_bowl_in_the_bottom_drawer_of_the_cabinet_and_close_it",
    "LIVING_ROOM_SCENE1_put_both_the_alphabet_soup_and_the_cream_cheese_box_in_the_basket",
    "KITCHEN_SCENE7_open_the_microwave",
]
_DISABLE = mujoco.mjtDisableBit


def substep_of_both(probe, model, **inputs):
    """The C engine gets our contacts and our actuators' forces, so that all else must agree."""
    inputs = {name: np.float32(values) for name, values in inputs.items()}
    probe.run(**inputs)
    data = mujoco.MjData(model)
    data.qpos, data.qvel = inputs["qpos"], inputs["qvel"]
    data.mocap_pos, data.mocap_quat = np.split(inputs["fixture_poses"], [3], axis=1)
    mujoco.mj_fwdPosition(model, data)
    use_contacts(model, data, probe.contacts())
    mujoco.mj_fwdVelocity(model, data)
    actuation = (probe.data["force"] - data.qfrc_passive + data.qfrc_bias)[panda.ROBOT]
    data.qfrc_applied[panda.ROBOT] = actuation
    mujoco.mj_fwdAcceleration(model, data)
    mujoco.mj_fwdConstraint(model, data)
    mujoco.mj_Euler(model, data)
    ours = {name: array.copy() for name, array in probe.data.items()}
    return SimpleNamespace(ours=ours, theirs=data, inputs=inputs, actuation=actuation)


def use_contacts(model, data, contacts):
    """With the parameters that MuJoCo gives each pair, which it finds with a wider margin."""
    model.geom_margin += 1e-4
    mujoco.mj_collision(model, data)
    model.geom_margin -= 1e-4
    fields = ("dim", "friction", "solref", "solimp")
    of_pair = {frozenset(c.geom): [np.copy(getattr(c, x)) for x in fields] for c in data.contact}
    data.ncon = 0
    for row in contacts:
        contact = mujoco.MjContact()
        contact.geom, contact.flex = row[:2], (-1, -1)
        contact.dist, contact.pos = row[2], row[3:6]
        contact.dim, *others = of_pair[frozenset(contact.geom)]
        contact.friction, contact.solref, contact.solimp = others
        contact.includemargin = model.geom_margin[contact.geom].max().round(12)
        tangent = np.cross(row[6:], np.eye(3)[abs(row[6:]).argmin()])
        tangent /= np.linalg.norm(tangent)
        contact.frame = np.hstack([row[6:], tangent, np.cross(row[6:], tangent)])
        mujoco.mj_addContact(model, data, contact)
    mujoco.mj_makeConstraint(model, data)


@pytest.fixture(scope="module", params=TASKS)
def scene(request):
    """Moments of an episode, shaken so that contacts slide and part, with some past a limit."""
    episode, rng = episode_of(request.param), np.random.default_rng(0)
    model = compile_scene(episode.spec, softened=False)
    probe, (positions, fixtures) = Probe(model), poses_of(episode, every=8)
    model.opt.disableflags |= int(_DISABLE.mjDSBL_ACTUATION) | int(_DISABLE.mjDSBL_ISLAND)
    model.opt.tolerance = 0
    positions[::5, 5] = model.jnt_range[5, 1] + 0.01
    speeds = rng.normal(size=(len(positions), model.nv)) * rng.choice(
        [1e-3, 0.3], (len(positions), 1)
    )
    samples = [
        substep_of_both(probe, model, qpos=qpos, qvel=qvel, fixture_poses=fixtures, action=action)
        for qpos, qvel, action in zip(positions, speeds, random_actions(len(speeds)), strict=True)
    ]
    return SimpleNamespace(model=model, probe=probe, samples=samples)


def test_kinematics(scene):
    geoms, clusters = scene.probe.model["geoms"], scene.probe.model["clusters"]
    owners = np.searchsorted(clusters["geoms"]["stop"], np.arange(len(geoms)), "right")
    for sample in scene.samples:
        frames = sample.ours["clusters"]["pose"][owners]
        pos = frames["pos"] + np.matvec(frames["rot"], geoms["pose"]["pos"])
        rot = (frames["rot"] @ geoms["pose"]["rot"]).reshape(-1, 9)
        np.testing.assert_allclose(pos, sample.theirs.geom_xpos[geoms["id"]], 0, 1e-12)
        np.testing.assert_allclose(rot, sample.theirs.geom_xmat[geoms["id"]], 0, 1e-12)


def test_mass_matrix(scene):
    model = scene.model
    is_stored = np.tril(model.dof_treeid[:, None] == model.dof_treeid)
    for sample in scene.samples:
        mass = np.zeros((model.nv, model.nv))
        mujoco.mj_fullM(model, sample.theirs, mass)
        np.testing.assert_allclose(sample.ours["mass"], mass[is_stored], 1e-8, 1e-13)


def test_bias_air_drag_and_passive_forces(scene):
    others = slice(panda.ROBOT.stop, None)
    for sample in scene.samples:
        ours, theirs = sample.ours, sample.theirs
        drag = np.vecdot(ours["axes"], ours["subtrees"]["drag"][scene.model.dof_jntid])
        np.testing.assert_allclose(ours["bias"], theirs.qfrc_bias, 0, 1e-10)
        np.testing.assert_allclose(drag, theirs.qfrc_fluid, 1e-6, 1e-14)
        np.testing.assert_allclose(ours["force"][others], theirs.qfrc_smooth[others], 0, 1e-10)


def test_the_controller_is_the_one_that_drives_the_other_engines(scene):
    model, count = scene.model, len(scene.samples)
    qpos, qvel, action = (
        np.array([sample.inputs[name] for sample in scene.samples])
        for name in ("qpos", "qvel", "action")
    )
    command = Command(action, *np.zeros((4, count)), np.zeros((count, 3, 3)))
    ctrl = drive_on_host(robot_tables(scene.probe.controller), qpos, qvel, np.array(command.pack()))
    held = ctrl.clip(*model.actuator_ctrlrange.T)
    force = model.actuator_gainprm[:, 0] * held + model.actuator_biasprm[:, 1] * qpos[:, :9]
    limits = np.where(model.actuator_forcelimited[:, None], model.actuator_forcerange, (-1e9, 1e9))
    ours = [sample.actuation for sample in scene.samples]
    np.testing.assert_allclose(ours, np.clip(force, *limits.T), 1e-5, 1e-5)


def test_constraints_and_solver(scene):
    states = np.concatenate([sample.theirs.efc_state for sample in scene.samples])
    kinds = np.concatenate([sample.theirs.efc_type for sample in scene.samples])
    assert set(states) == set(range(5)) and int(mujoco.mjtConstraint.mjCNSTR_LIMIT_JOINT) in kinds
    for sample in scene.samples:
        np.testing.assert_allclose(sample.ours["qacc"], sample.theirs.qacc, 1e-4, 1e-2)


def test_integration(scene):
    for sample in scene.samples:
        np.testing.assert_allclose(sample.ours["qvel"], sample.theirs.qvel, 1e-4, 2e-5)
        np.testing.assert_allclose(sample.ours["qpos"], sample.theirs.qpos, 0, 1e-7)
