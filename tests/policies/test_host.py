import subprocess
import sys

import numpy as np
import pytest
from policies.mocks import ask_once, observations
from scipy.spatial.transform import Rotation

import libero_mjx as lm
from libero_mjx.policies.host import CallablePolicy, axis_angle, state_vector
from libero_mjx.policies.loading import load_policy


class Tensor:
    """As PyTorch's with a gradient, on a GPU and in bfloat16: NumPy cannot read it."""

    def __init__(self, values, steps_left=("detach", "float", "cpu")):
        self._values, self._steps_left = values, set(steps_left)

    def __array__(self, *_, **__):
        if self._steps_left:
            raise RuntimeError(f"First call {self._steps_left}")
        return self._values

    def __getattr__(self, name):
        if name not in ("detach", "float", "cpu"):
            raise AttributeError(name)
        return lambda: Tensor(self._values, self._steps_left - {name})


def test_the_state_is_position_axis_angle_and_fingers():
    seen = observations(20)
    state, is_short = state_vector(seen), seen["eef_quat"][:, 3] > 0
    np.testing.assert_array_equal(state[:, :3], seen["eef_pos"])
    np.testing.assert_array_equal(state[:, 6:], seen["gripper_joint_pos"])
    expected = Rotation.from_quat(seen["eef_quat"]).as_rotvec()
    np.testing.assert_allclose(state[is_short, 3:6], expected[is_short], atol=1e-5)


def test_the_angle_runs_past_pi_without_flipping():
    quats = [[np.sin(angle / 2), 0, 0, np.cos(angle / 2)] for angle in (0, 3.1, 3.2, 6)]
    turns = axis_angle([*quats, [0, 0, 0, 1 + 1e-7], [0, 0, 0, -1]])
    np.testing.assert_allclose(turns, np.outer([0, 3.1, 3.2, 6, 0, 0], [1, 0, 0]))


@pytest.mark.parametrize("kind", [np.array, np.ndarray.tolist, Tensor])
@pytest.mark.parametrize("shape", [(2, 7), (2, 3, 7)])
def test_a_function_returns_actions_or_chunks(kind, shape):
    actions = np.arange(np.prod(shape), dtype=float).reshape(shape)
    chunks = ask_once(CallablePolicy(lambda _: kind(actions), "mine"), observations(2))
    np.testing.assert_array_equal(chunks, actions.reshape(2, -1, 7).astype(np.float32), strict=True)


@pytest.mark.parametrize(
    "result",
    [
        None,
        {},
        "left",
        [[0] * 7, [0]],
        *map(np.zeros, [7, (3, 7), (2, 8), (2, 0, 7), (2, 1, 7, 1)]),
    ],
)
def test_any_other_result_is_refused_with_the_shapes_that_fit(result):
    with pytest.raises(lm.LiberoError, match=r"mine .* \(2, 7\) or \(2, H, 7\), not"):
        ask_once(CallablePolicy(lambda _: result, "mine"), observations(2))


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "my_gains.py").write_text("GAIN = 0.5\n")
    (tmp_path / "my_policy_file.py").write_text(
        "import dataclasses, my_gains, numpy as np\n"
        "gain = my_gains.GAIN\n"
        "del my_gains\n"
        "@dataclasses.dataclass\n"
        "class Model:\n"
        "    width: 'int' = 7\n"
        "    def act(self, obs): return np.full((len(obs['steps']), self.width), gain)\n"
        "model = Model()\n"
        "if __name__ == '__main__': raise SystemExit\n"
    )
    (tmp_path / "my_broken_file.py").write_text("import my_broken\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.parametrize("source", ["my_policy_file", "my_policy_file.py"])
def test_a_policy_is_found_by_module_or_by_file(project, source):
    name, policy, text = load_policy(f"{source}:model.act")
    assert b"model" in text
    assert name == f"{source}:model.act"
    assert ask_once(policy, observations(1))[0].tolist() == [[0.5] * 7]


def test_a_policy_from_a_file_can_be_sent_to_a_worker(project):
    cloudpickle = pytest.importorskip("ray.cloudpickle", reason="Ray is not installed")
    sent = cloudpickle.dumps(load_policy("my_policy_file.py:model.act")[1].function)
    source = "import pickle, sys; print(pickle.load(sys.stdin.buffer)({'steps': [0]}).sum())"
    assert subprocess.check_output([sys.executable, "-I", "-c", source], input=sent) == b"3.5\n"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("openpy", "Did you mean 'openpi'"),
        ("my_policy_file:modle", "Did you mean 'model'"),
        ("my_policy_file:gain", "not float"),
        ("my_absent.module:act", "Cannot import"),
        (":act", "neither"),
        ("absent.py:act", "no file absent.py"),
        (".", "is a folder"),
    ],
)
def test_a_wrong_name_is_explained(project, name, message):
    with pytest.raises(lm.LiberoError, match=message):
        load_policy(name)


def test_a_modules_own_failure_is_not_hidden(project):
    with pytest.raises(ModuleNotFoundError, match="my_broken"):
        load_policy("my_broken_file:act")
