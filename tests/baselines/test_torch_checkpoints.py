import os

import jax
import numpy as np
import pytest
from baselines import made_up

import libero_mjx as lm
from libero_mjx.baselines import load_policy
from libero_mjx.cli import main
from libero_mjx.studies.boss.suites import SKILLS

GOALS = lm.get_suite_task_names("libero_goal")


@pytest.fixture
def stored():
    return made_up.checkpoint()


def logits_layer(policy, names, part="bias"):
    """Of the network that acts on each task."""
    bound = policy.for_tasks(policy.params, [name and lm.get_task_spec(name) for name in names])
    return bound.networks["params"]["head"]["logits"][part][bound.network_of_task]


def with_bias(stored, value):
    stored["state_dict"]["policy_head.logits_layer.bias"] = np.full(5, value, np.float32)
    return stored


def test_pickled_code_is_refused_and_not_run(stored, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    stored["cfg"]["trap"] = Trap()
    with pytest.raises(lm.LiberoError, match="mkdir"):
        load_policy(made_up.save_as_torch(stored, tmp_path / "model.pth"))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda x: x.pop("cfg"), "lacks cfg"),
        (lambda x: x["cfg"]["policy"].update(policy_type="DiffusionPolicy"), "DiffusionPolicy"),
        (
            lambda x: x["cfg"].update(task_embedding_format="clip"),
            "task_embedding_format is 'clip'",
        ),
        (lambda x: x["cfg"]["shape_meta"]["all_shapes"].update(a_depth=[1, 32, 32]), "a_depth"),
        (lambda x: x["state_dict"].pop("policy_head.share.2.bias"), "lacks 'policy_head.share.2.b"),
        (lambda x: x["state_dict"].update(extra=np.zeros(1, "f4")), "it has extra"),
        (lambda x: x["state_dict"].update({"policy_head.share.2.bias": np.zeros(3, "f4")}), "(3,)"),
        (lambda x: with_bias(x, np.nan), "NaN"),
        (lambda x: x.update(previous_masks={1: np.zeros((2, 2), "u1")}), "previous_masks"),
    ],
)
def test_a_checkpoint_of_another_kind_is_refused_by_name(stored, change, cause, tmp_path):
    change(stored)
    with pytest.raises(lm.LiberoError) as raised:
        load_policy(made_up.save_as_torch(stored, tmp_path / "model.pth"))
    assert cause in str(raised.value)


def test_the_command_names_a_file_that_is_cut_short_or_missing(stored, tmp_path, capsys):
    file = made_up.save_as_torch(stored, tmp_path / "model.pth")
    file.write_bytes(file.read_bytes()[:1000])
    for path in (file, tmp_path / "other.pth", tmp_path):
        assert main(["eval", "--task", "libero_goal/0", "--policy", str(path)]) == 2
        assert str(path) in capsys.readouterr().err


def test_a_folder_of_upstreams_gives_its_last_policy(stored, tmp_path):
    stored["state_dict"] = {f"module.{name}": x for name, x in stored["state_dict"].items()}
    for number in (2, 10):
        stored["state_dict"]["module.policy_head.logits_layer.bias"] = np.full(5, number, "f4")
        made_up.save_as_torch(stored, tmp_path / f"multitask_model_ep{number}.pth")
    with pytest.warns(UserWarning, match="untrained"):
        load_policy(made_up.save_as_torch(stored, tmp_path / "multitask_model.pth"))
    assert (logits_layer(load_policy(tmp_path), GOALS[:2]) == 10).all()


def test_a_folder_of_bosss_gives_each_skill_its_own_network(stored, tmp_path):
    stored["cfg"]["benchmark_name"] = "boss_44"
    for number in (3, 11):
        made_up.save_as_torch(with_bias(stored, number), tmp_path / f"task{number}_model.pth")
    policy = load_policy(tmp_path)
    assert logits_layer(policy, [SKILLS[11], None, SKILLS[3]])[::2, 0].tolist() == [11, 3]
    with pytest.raises(lm.LiberoError, match=f"none for {SKILLS[0]}"):
        logits_layer(policy, SKILLS[:1])


def test_packnets_masks_hide_the_weights_of_later_tasks(stored, tmp_path):
    layers = {
        k: x for k, x in stored["state_dict"].items() if x.ndim > 1 and ".encoders.1" not in k
    }
    masks = {name: np.ones(x.shape, np.uint8) for name, x in layers.items()}
    masks["policy_head.logits_layer.weight"][:3] = np.array([[2], [1], [0]])
    stored["previous_masks"] = {7 * place: mask for place, mask in enumerate(masks.values())}
    policy = load_policy(made_up.save_as_torch(stored, tmp_path / "task1_model.pth"))
    kernels = jax.device_get(logits_layer(policy, GOALS[:2], part="kernel"))
    assert kernels.any(axis=1)[:, :3].tolist() == [[False, True, False], [True, True, False]]
    with pytest.raises(lm.LiberoError, match=f"none for {GOALS[2]}"):
        logits_layer(policy, GOALS[2:3])
