import dataclasses

import jax
import numpy as np
import pytest
from helpers import random_actions, shared_env

import libero_mjx as lm
from libero_mjx import training
from libero_mjx._jax.tables import stack
from libero_mjx.training.collect import demonstration

STEPS, SIZE = 18, (12, 16)  # more steps than a batch has pictures


@pytest.fixture(scope="module")
def states():
    states = [shared_env().reset_to(3)]
    for action in random_actions(STEPS - 1):
        states.append(shared_env().step(states[-1], action))
    return states


@pytest.fixture
def demo(states):
    env, old = shared_env(), {"sideview_rgb": np.zeros((STEPS, 2, 2, 3), np.uint8)}
    return demonstration(env, env.spec, stack(states), random_actions(STEPS), old)


def redrawn(demos, **options):
    options = {"cameras": "agentview", "image_size": SIZE} | options
    return list(training.redraw_demonstrations(shared_env(), demos, **options))


def test_a_batch_draws_what_single_pictures_show_and_the_rest_stays(demo, states):
    fields = {"labels": -demo.actions, "instruction": "go", "absolute": True, "control_freq": 10}
    demo = dataclasses.replace(demo, obs=demo.obs | {"mine": np.arange(STEPS)}, **fields)
    (new,) = redrawn([demo], cameras=["robot0_eye_in_hand"])
    singles = [shared_env().render(state, "eye_in_hand", SIZE) for state in states]
    np.testing.assert_array_equal(new.obs.pop("eye_in_hand_rgb"), singles)
    del demo.obs["sideview_rgb"]
    np.testing.assert_equal(vars(new), vars(demo))


def test_observations_from_after_the_action_are_replaced(demo):
    late = {name: np.roll(x, -1, 0) for name, x in demo.obs.items()} | {"mine": np.arange(STEPS)}
    (new,) = redrawn([dataclasses.replace(demo, obs=late, obs_after_action=True)], cameras=False)
    del demo.obs["sideview_rgb"]
    assert not new.obs_after_action
    np.testing.assert_equal(new.obs, demo.obs)


def test_each_demonstration_gets_one_draw_of_the_variation(demo, states):
    env, lights = shared_env(), []

    def randomise(state, key):
        lights.append(jax.random.uniform(key, minval=0.3))
        return env.vary(state, light=lights[-1], noise=5, noise_seed=1)

    for new, light in zip(redrawn([demo, demo], randomise=randomise), lights, strict=True):
        for step in (0, STEPS - 1):
            varied = env.vary(states[step], light=light, noise=5, noise_seed=1)
            np.testing.assert_array_equal(
                new.obs["agentview_rgb"][step], env.render(varied, size=SIZE)
            )
    for seed in (0, 1):
        redrawn([demo], cameras=False, randomise=randomise, seed=seed)
    assert lights[0] == lights[2] and len(set(map(float, lights))) == 3


def test_demonstrations_are_taken_one_at_a_time_and_can_be_saved_so(demo, tmp_path):
    source = iter([demo] * 3)
    new = training.redraw_demonstrations(shared_env(), source, cameras=False)
    next(new)
    assert source.__length_hint__() == 2
    training.save_demonstrations(tmp_path / "a.hdf5", new)
    assert len(training.load_demonstrations(tmp_path / "a.hdf5")) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cameras": "wrist"}, "Unknown camera 'wrist'"),
        ({"image_size": 0}, "size"),
        ({"seed": -1}, "seed must be"),
        ({"randomise": {"light": 2}}, "randomise must be a function"),
    ],
)
def test_bad_options_are_refused_at_the_call(options, message):
    with pytest.raises(lm.LiberoError, match=message):
        training.redraw_demonstrations(shared_env(), [], **options)


def test_what_cannot_be_drawn_truly_is_refused(demo):
    with pytest.raises(lm.LiberoError, match="randomise has moved something"):
        redrawn([demo], randomise=lambda state, _: state.replace(qpos=state.qpos.at[9].add(0.1)))
    with pytest.raises(lm.LiberoError, match="The env lacks the task"):
        redrawn([dataclasses.replace(demo, task=lm.get_task_spec("turn_on_the_stove"))])
    demo.states[5, 3] = np.nan
    with pytest.raises(lm.LiberoError, match="its state 5 is not finite"):
        redrawn([demo])
