"""MuJoCo's interactive viewer on a running env."""

import os
import sys
import time

import mujoco.viewer
import numpy as np

from libero_mjx.env.task import Env
from libero_mjx.errors import UnavailableError
from libero_mjx.render.stage import DRAWN_GROUP, drawn_geoms, props_of, unlit_burners, visual_scene
from libero_mjx.state import State


def require_display() -> None:
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys():
        raise UnavailableError(
            "The viewer needs a display. Without one, try `libero-mjx smoke --video out.gif`."
        )


def show(env: Env, state: State) -> None:
    """Holds the arm still and runs in real time, until the window is closed."""
    model = visual_scene(env.spec).compile()
    data = mujoco.MjData(model)
    props, geoms = props_of(env.spec, model), drawn_geoms(model)
    data.mocap_pos, data.mocap_quat = np.hsplit(np.asarray(state.fixture_poses), [3])
    try:
        window = mujoco.viewer.launch_passive(model, data, show_left_ui=False, show_right_ui=False)
    except RuntimeError as error:  # macOS asks for mjpython
        raise UnavailableError(f"The viewer cannot open: {error}") from None
    with window:
        window.opt.geomgroup = np.arange(len(window.opt.geomgroup)) == DRAWN_GROUP
        window.cam.lookat = state.obs["eef_pos"] - np.array([0, 0, 0.2])
        window.cam.distance, window.cam.azimuth, window.cam.elevation = 1.6, 180, -30
        while window.is_running():
            due = time.monotonic() + env.simulator.settings.control.seconds
            with window.lock():
                data.qpos = state.qpos
                model.geom_group[geoms] = np.where(unlit_burners(props, state.qpos), 5, DRAWN_GROUP)
                mujoco.mj_forward(model, data)
            window.sync()
            state = env.step(state, np.zeros(env.action_size))
            time.sleep(max(0, due - time.monotonic()))
