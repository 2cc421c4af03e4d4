"""When the joints of a user's object count as open, closed, on or off."""

import math
from collections.abc import Mapping

import mujoco
import numpy as np

from libero_mjx.errors import InvalidValueError, unknown
from libero_mjx.scene.categories import Interval

# For each predicate, the shares of the way from a joint's rest to its far limit, if none is given.
DEFAULTS = {
    "open": (0.75, 2),
    "close": (-0.04, 0.04),
    "turnon": (0.25, 2),
    "turnoff": (-0.04, 0.04),
}
Ranges = dict[str, Interval]  # by `JOINT.predicate`


def joint_ranges(model: mujoco.MjModel, given: Mapping[str, object]) -> tuple[Ranges, Ranges]:
    """Where each predicate holds, and where a start that names it is drawn from.

    A key of `given` is a predicate, for every joint, or `JOINT.predicate`.
    """
    joints = {joint.name: joint for joint in map(model.joint, range(model.njnt))}
    limits = {
        name: tuple(joint.range.tolist()) if joint.range.any() else (-math.inf, math.inf)
        for name, joint in joints.items()
    }
    ranges = {} if given else _usual(model, limits)
    for key in sorted(given, key=lambda key: "." in str(key)):  # one joint's own comes last
        name, _, predicate = str(key).rpartition(".")
        if predicate.lower() not in DEFAULTS:
            raise unknown("predicate of a joint", predicate, DEFAULTS)
        if name and name not in joints:
            raise unknown("joint", name, joints)
        for joint in [name] if name else joints:
            ranges[f"{joint}.{predicate.lower()}"] = _checked(key, given[key])

    states, starts = {}, {}
    for key, (low, high) in ranges.items():
        least, most = limits[key.rpartition(".")[0]]
        if low > most or high < least:
            raise InvalidValueError(f"{key} lies outside the joint's range, {least} to {most}.")
        # A limit is soft, so a joint that rests on it lies a little beyond.
        states[key] = -math.inf if low <= least else low, math.inf if high >= most else high
        ends = [end for end in (max(low, least), min(high, most)) if math.isfinite(end)] or [0.0]
        starts[key] = ends[0], ends[-1]
    return states, starts


def _usual(model: mujoco.MjModel, limits: Mapping[str, Interval]) -> Ranges:
    is_hinge = model.jnt_type == mujoco.mjtJoint.mjJNT_HINGE
    ranges = {}
    for name, ends in limits.items():
        joint = model.joint(name)
        rest = float(np.clip(joint.qpos0[0], *ends))
        far = max(reversed(ends), key=lambda end: abs(end - rest))
        for predicate, shares in DEFAULTS.items() if math.isfinite(far) else ():
            # Beside a knob, a drawer is no switch.
            if not predicate.startswith("turn") or is_hinge[joint.id] or not is_hinge.any():
                low, high = sorted(rest + share * (far - rest) for share in shares)
                ranges[f"{name}.{predicate}"] = low, high
    return ranges


def _checked(key: str, ends: object) -> Interval:
    try:
        low, high = sorted(np.array(ends, float).reshape(2).tolist())
    except (TypeError, ValueError):
        low = high = math.nan
    if not low < high:
        raise InvalidValueError(f"The range of {key} must be two different numbers, not {ends!r}.")
    return low, high
