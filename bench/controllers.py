"""Free motion under each controller and at other rates, beside upstream's.

python -m bench.controllers --upstream DIR/python   # records upstream's side for the tests
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import libero_mjx as lm
from bench.checks import Check
from bench.upstream import Upstream
from libero_mjx._util.archives import npz_bytes, read_npz
from libero_mjx.benchmark.workloads import recorded_episode
from libero_mjx.control.settings import CONTROLLERS, ControlSettings

RECORDED = Path(__file__).parents[1] / "tests/data/controllers.npz"
CASES = [ControlSettings(name) for name in CONTROLLERS] + [
    ControlSettings(control_freq=10),
    ControlSettings(control_freq=30),
    ControlSettings("joint_velocity", 100),
]
TASK, STEPS = "libero_object/0", 30


def actions_for(case: ControlSettings) -> np.ndarray:
    """Smooth, and at times beyond 1. They reverse halfway, so that the hand meets nothing."""
    rng = np.random.default_rng(0)
    phases, turns = (
        rng.uniform(0, 2 * np.pi, case.action_size),
        rng.integers(2, 4, case.action_size),
    )
    waves = np.sin(phases + np.outer(np.linspace(0, 2 * np.pi, STEPS), turns))
    return (1.2 * waves).astype(np.float32)


def upstream_motion(upstream: Upstream, case: ControlSettings) -> np.ndarray:
    """The arm's joints and torques after each step."""
    start = recorded_episode(TASK)
    episode = {"state": start.init_state.tolist(), "fixtures": {}}
    episode["actions"] = actions_for(case).tolist()
    control = {"controller": case.controller.upper(), "control_freq": case.control_freq}
    sensed = upstream.call("sense", start.spec.name, episode=episode, **control)
    return np.array([sensed["joints"], sensed["torques"]], np.float32)


def own_motion(case: ControlSettings, engine: str) -> np.ndarray:
    env = lm.make(TASK, engine=engine, protocol="raw", **vars(case))
    state, rows = env.reset_from(recorded_episode(TASK).init_state), []
    for action in actions_for(case):
        state = env.step(state, action)
        rows.append([state.obs["arm_joint_pos"], state.joint_torques])
    return np.swapaxes(rows, 0, 1)


def checks(engine: str, upstream: Upstream | None) -> Iterator[Check]:
    for case in CASES:
        theirs = upstream_motion(upstream, case) if upstream else read_npz(RECORDED)[str(case)]
        angle, torque = abs(own_motion(case, engine) - theirs).max(axis=(1, 2))
        # The torques count too, since those of `joint_torque` hardly overcome the joints' friction.
        is_close = bool(angle <= 1e-3 and torque <= 0.01)
        reach = np.ptp(theirs[0], axis=0).max()
        measured = (
            f"arm within {angle:.1e} rad of a motion of {reach:.2g}, torques {torque:.1e} N m"
        )
        yield Check(f"{case} on {engine}", measured, "1e-3 rad, 0.01 N m", is_close)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upstream", type=Path, required=True)
    with Upstream(parser.parse_args().upstream) as upstream:
        motions = {str(case): upstream_motion(upstream, case) for case in CASES}
    RECORDED.write_bytes(npz_bytes(motions))


if __name__ == "__main__":
    main()
