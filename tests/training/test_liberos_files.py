"""Files that others wrote: as LIBERO's `create_dataset.py` does, and from other task files."""

import dataclasses

import h5py
import jax
import numpy as np
import pytest
from helpers import BOWL_ON_PLATE, random_actions, shared_env

import libero_mjx as lm
from libero.libero import benchmark
from libero.libero.envs import OffScreenRenderEnv
from libero_mjx import training
from libero_mjx.bddl.printer import format_task
from libero_mjx.scene.layout import layout_of

DRESSING = "LIVING_ROOM_SCENE4_pick_up_the_salad_dressing_and_put_it_in_the_tray"
SOUP = "pick_up_the_alphabet_soup_and_place_it_in_the_basket"


def write(path, arrays, bodies="", **attributes):
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs.update(attributes)
        for name, values in (
            {"actions": np.zeros((2, 7)), "states": np.zeros((2, 9))} | arrays
        ).items():
            file[f"data/demo_0/{name}"] = values
        model = f"<mujoco><worldbody>{bodies}</worldbody></mujoco>"
        file["data/demo_0"].attrs["model_file"] = model
    return path


def free_bodies(names):
    return "".join(f'<body name="{name}_main"><joint type="free"/></body>' for name in names)


@pytest.fixture(scope="module")
def recording():
    """The state before each action, and what the step that ran it returned."""
    suite = benchmark.get_benchmark("libero_goal")()
    file = suite.get_task_bddl_file_path(suite.get_task_names().index(BOWL_ON_PLATE))
    env = OffScreenRenderEnv(bddl_file_name=file, camera_heights=32, camera_widths=32)
    env.seed(0)
    env.reset()
    actions, states, after = random_actions(11), [], []
    for action in actions:
        states.append(env.get_sim_state())
        after.append(env.step(action)[0])
    arrays = {
        "actions": actions,
        "states": np.array(states),
        "obs/agentview_rgb": np.array([obs["agentview_image"] for obs in after]),
        "obs/joint_states": np.array([obs["robot0_joint_pos"] for obs in after]),
    }
    bodies, model = free_bodies(shared_env().object_names), env.sim.model
    for name in shared_env().fixture_names:
        body = model.body_name2id(f"{name}_main")
        pos, quat = (" ".join(map(str, part[body])) for part in (model.body_pos, model.body_quat))
        bodies += f'<body name="{name}_main" pos="{pos}" quat="{quat}"/>'
    # The script leaves out the first five steps.
    return {name: values[5:] for name, values in arrays.items()}, bodies


def pictures_show_their_states(demos, **options):
    env = shared_env()
    states, chunks = training.stack_demonstrations(env, demos, **options)
    np.testing.assert_allclose(chunks[:, 0], demos[0].actions[states.steps])
    drawn = jax.vmap(lambda state: env.render(state, size=32))(states)
    return (abs(drawn - states.obs["agentview_rgb"].astype(int)).mean((1, 2, 3)) < 0.02).tolist()


@pytest.mark.parametrize("left_out", [None, "obs/joint_states"])
def test_pictures_from_after_each_action_are_aligned(recording, tmp_path, left_out):
    arrays = {name: values for name, values in recording[0].items() if name != left_out}
    file = write(tmp_path / f"{BOWL_ON_PLATE}_demo.hdf5", arrays, recording[1])
    demos = training.load_demonstrations(file)
    assert demos[0].task == shared_env().spec
    assert pictures_show_their_states(demos) == [True] * 5
    assert pictures_show_their_states(demos, pairing="upstream") == [False] * 6
    training.save_demonstrations(tmp_path / "copy.hdf5", demos)
    assert training.load_demonstrations(tmp_path / "copy.hdf5")[0].obs_after_action


def test_export_draws_each_state_again_before_its_action(recording, run, tmp_path):
    file = write(tmp_path / f"{BOWL_ON_PLATE}_demo.hdf5", *recording)
    words = "--cameras", "agentview", "--image-size", 32, "-o", tmp_path / "new"
    (written,) = run("export", file, *words)["files"]
    demos = training.load_demonstrations(written["file"])
    assert pictures_show_their_states(demos) == [True] * 6
    np.testing.assert_array_equal(demos[0].states, recording[0]["states"])


def test_upright_pictures_from_before_each_action_are_left_as_they_are(recording, tmp_path):
    arrays = {k: v[:-1] if k.startswith("obs") else v[1:] for k, v in recording[0].items()}
    arrays["obs/agentview_rgb"] = arrays["obs/agentview_rgb"][:, ::-1]
    file = tmp_path / f"{BOWL_ON_PLATE}_demo.hdf5"
    write(file, arrays, recording[1], macros_image_convention="opencv")
    assert pictures_show_their_states(training.load_demonstrations(file)) == [True] * 5


@pytest.mark.parametrize("name", ["obs/agentview_rgb", "robot_states", "states"])
def test_arrays_of_unequal_lengths_are_refused(tmp_path, name):
    with pytest.raises(lm.LiberoError, match=f"2 actions, but {name.removeprefix('obs/')}"):
        training.load_demonstrations(write(tmp_path / f"{SOUP}.hdf5", {name: np.zeros((6, 9))}))
    (demo,) = training.load_demonstrations(write(tmp_path / f"{SOUP}.hdf5", {}))
    longer = [dataclasses.replace(demo, obs={"agentview_rgb": np.zeros((6, 2, 2, 3))})]
    with pytest.raises(lm.LiberoError, match="2 actions, but agentview_rgb"):
        training.stack_demonstrations(shared_env(), longer)
    with pytest.raises(lm.LiberoError, match="2 actions, but agentview_rgb"):
        training.save_demonstrations(tmp_path / "longer.hdf5", longer)


def test_an_edited_task_is_not_taken_for_the_stock_one(tmp_path):
    stock, task_file = lm.get_task_spec(SOUP), tmp_path / "edited" / f"{SOUP}.bddl"
    edited = format_task(stock).replace("(In alphabet_soup_1", "(In milk_1")

    def task(**attributes):
        file = write(tmp_path / "a.hdf5", {}, bddl_file_name=str(task_file), **attributes)
        return training.load_demonstrations(file)[0].task

    assert task(bddl_file_content=format_task(stock)) == stock
    assert "milk_1" in str(task(bddl_file_content=edited).goal)
    reworded = format_task(stock).replace("(:language ", "(:language please ")
    assert task(bddl_file_content=reworded).suite_name == "libero_object"
    with pytest.warns(UserWarning, match="stock task of that name takes its place"):
        assert task() == task(bddl_file_content="<_io.TextIOWrapper name='a.bddl'>") == stock
    task_file.parent.mkdir()
    task_file.write_text(edited)
    assert "milk_1" in str(task().goal)


def recorded_with(tmp_path, task, objects):
    file = write(tmp_path / f"{task}_demo.hdf5", {}, free_bodies(objects))
    return training.load_demonstrations(file)


def test_an_older_object_takes_the_place_of_todays(tmp_path):
    objects = tuple(n.removeprefix("new_") for n in lm.get_task_spec(DRESSING).object_names)
    with pytest.warns(UserWarning, match="recorded objects"):
        demos = recorded_with(tmp_path, DRESSING, objects)
    task = demos[0].task
    assert (task.object_names, task.goal_state[0].entity_name) == (objects, "salad_dressing_1")
    assert "new_" not in dict(layout_of(task).objects)["salad_dressing_1"].file
    with pytest.raises(lm.LiberoError, match="recorded with other objects"):
        training.stack_demonstrations(lm.make(DRESSING, protocol="raw"), demos)


@pytest.mark.parametrize(
    "change",
    [lambda x: x[::-1], lambda x: (*x, "plate_1"), lambda x: tuple(n for n in x if n != "milk_1")],
)
def test_more_fewer_or_reordered_objects_are_the_recorded_ones(tmp_path, change):
    objects = change(lm.get_task_spec(SOUP).object_names)
    with pytest.warns(UserWarning, match="recorded objects"):
        (demo,) = recorded_with(tmp_path, SOUP, objects)
    assert lm.make(demo.task, protocol="raw", num_starts=1).object_names == objects


@pytest.mark.parametrize(
    ("other", "message"), [("plate_1", "needs alphabet_soup_1"), ("kettle_1", "category 'kettle'")]
)
def test_a_model_that_cannot_be_of_the_task_is_refused(tmp_path, other, message):
    with pytest.raises(lm.LiberoError, match=message):
        recorded_with(tmp_path, SOUP, [other, *lm.get_task_spec(SOUP).object_names[1:]])
