"""robosuite's `controller_configs`. Its stock settings are the ones that are simulated."""

from __future__ import annotations

from typing import Any, Mapping

import numpy as np

from libero.libero._errors import not_covered

METRES_PER_UNIT = 0.05
# What an action of 1 asks for.
OUTPUT_MAX = {
    "OSC_POSE": [METRES_PER_UNIT] * 3 + [0.5] * 3,
    "OSC_POSITION": [METRES_PER_UNIT] * 3,
    "JOINT_POSITION": [0.05] * 7,
    "JOINT_VELOCITY": [0.5] * 7,
    "JOINT_TORQUE": [0.1] * 7,
}
_GAINS = {"OSC_POSE": 150, "OSC_POSITION": 150, "JOINT_POSITION": 50, "JOINT_VELOCITY": 3}
# With fixed gains and no interpolation, these have no effect.
_UNUSED = {"kp_limits", "damping_ratio_limits", "damping_limits", "ramp_ratio"}


def keywords_of(config: Mapping[str, Any] | None) -> dict[str, Any]:
    """The env's `controller` and `use_delta`."""
    if not config or (name := config.get("type")) not in OUTPUT_MAX:
        raise not_covered(f"controller_configs={config!r}")
    stock = {
        "input_max": 1,
        "input_min": -1,
        "output_max": OUTPUT_MAX[name],
        "output_min": np.negative(OUTPUT_MAX[name]),
        "kp": _GAINS.get(name),
        "damping": 1,
        "damping_ratio": 1,
        "impedance_mode": "fixed",
        "uncouple_pos_ori": True,
        "velocity_limits": [-1, 1],
    }
    for key in config.keys() - {"type", "control_delta", *_UNUSED}:
        if not _is_same(config[key], stock.get(key)):  # limits and interpolation are None
            raise not_covered(f"The controller's {key}={config[key]!r}")
    return {"controller": name, "use_delta": config.get("control_delta", True)}


def _is_same(given: Any, stock: Any) -> bool:
    """One number stands for a row of it."""
    fits = np.size(given) == np.size(stock) or 1 in (np.size(given), np.size(stock))
    return fits and bool(np.all(np.array(given, object) == np.array(stock, object)))
