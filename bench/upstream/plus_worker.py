"""Runs LIBERO-Plus's own code in upstream's interpreter. It is asked as `worker.py` is."""

import contextlib
import inspect
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any
from unittest import mock

import numpy as np

replies, sys.stdout = sys.stdout, sys.stderr  # Plus prints as it pleases
os.environ["LIBERO_CONFIG_PATH"] = tempfile.mkdtemp()

from liberoplus.liberoplus.envs import env_wrapper  # noqa: E402

# The wheel is from before Plus made glass blur cover frames of any size.
exec(inspect.getsource(env_wrapper.glass_blur).replace("224", "len(x)"), vars(env_wrapper))


@contextlib.contextmanager
def recorded_draws() -> Iterator[list[Any]]:
    """Uniform ones are given over their upper bound."""
    draws: list[Any] = []
    uniform, randint = np.random.uniform, np.random.randint

    def noted_uniform(low: float, high: float, size: Any = None) -> Any:
        draws.append(np.divide(value := uniform(low, high, size), high).tolist())
        return value

    def noted_randint(*arguments: Any, **keywords: Any) -> Any:
        draws.append((value := randint(*arguments, **keywords)).tolist())
        return value

    with mock.patch.multiple(np.random, uniform=noted_uniform, randint=noted_randint):
        yield draws


def corrupted(frame: Any, noise: int) -> dict[str, Any]:
    """By the `step` of an env that has this frame to show."""
    inner = SimpleNamespace(step=lambda _: [{"agentview_image": np.array(frame, np.uint8)}])
    with recorded_draws() as draws:
        (obs,) = env_wrapper.ControlEnv.step(SimpleNamespace(env=inner, noise=noise), None)
    return {"frame": obs["agentview_image"].tolist(), "draws": draws}


def settled(
    bddl: str, state: list[float], fixtures: dict[str, list[float]], actions: Any, size: int
) -> dict[str, Any]:
    env = env_wrapper.OffScreenRenderEnv(bddl, camera_heights=size, camera_widths=size)
    env.reset()
    model = env.sim.model
    for name, pose in fixtures.items():
        body = model.body_name2id(f"{name}_main")
        model.body_pos[body], model.body_quat[body] = pose[:3], pose[3:]
    env.set_init_state(np.array(state))
    for action in actions[:-1]:
        env.env.step(np.array(action))
    with recorded_draws() as draws:
        obs, *_ = env.step(np.array(actions[-1]))
    camera = model.camera_name2id("agentview")
    result = {
        "camera": [*model.cam_pos[camera], *model.cam_quat[camera]],
        "hand": obs["robot0_eef_pos"].tolist(),
        "agentview": obs["agentview_image"].tolist(),
        "eye_in_hand": obs["robot0_eye_in_hand_image"].tolist(),
        "draws": draws,
        "language": env.language_instruction,
    }
    # What a step gives was drawn from poses of 4 ms before its end.
    env.sim.forward()
    result["at_the_end"] = {
        "state": env.get_sim_state().tolist(),
        "agentview": env.sim.render(size, size, camera_name="agentview").tolist(),
        "eye_in_hand": env.sim.render(size, size, camera_name="robot0_eye_in_hand").tolist(),
    }
    env.close()
    return result


if __name__ == "__main__":
    np.random.seed(0)
    for line in sys.stdin:
        request = json.loads(line)
        call: Any = {"corrupted": corrupted, "settled": settled}[request.pop("call")]
        print(json.dumps(call(**request)), file=replies, flush=True)
