"""A scene as MJX-Warp takes it."""

import copy

import mujoco
import numpy as np
from mujoco import mjx
from mujoco.mjx.third_party.mujoco_warp import DeterminismType
from mujoco.mjx.warp.types import GraphMode

from libero_mjx._jax.devices import on_cpu
from libero_mjx._warp.quiet import quieten_warp

# In m/s. A metre from the origin, one substep at this speed does not change a float32 position, so
# what rests there never gets as slow as `fused` asks.
SLEEP_TOLERANCE = 3e-5


def put_model(
    model: mujoco.MjModel, deterministic: bool = False, graph_mode: str = "warp"
) -> mjx.Model:
    quieten_warp()
    # On a CPU, Warp accepts only the first.
    mode = GraphMode.JAX if on_cpu() else GraphMode[graph_mode.upper()]
    return mjx.put_model(model, impl="warp", graph_mode=mode).tree_replace(
        {
            # Overflows show as `fault`. Printing them would stall the GPU.
            "opt._impl.warn_overflow": 0,
            "opt._impl.deterministic": int(
                DeterminismType.ALL if deterministic else DeterminismType.NONE
            ),
        }
    )


def with_sleep(model: mujoco.MjModel) -> mujoco.MjModel:
    model = copy.copy(model)
    model.opt.enableflags |= int(mujoco.mjtEnableBit.mjENBL_SLEEP)
    model.opt.sleep_tolerance = SLEEP_TOLERANCE
    return model


def without_mocap(model: mjx.Model) -> mjx.Model:
    """Its fixtures are placed by `body_pos` and `body_quat`.

    A mocap body counts as awake, so it would wake all that lies on it and be tested against every
    other geom. The fixtures keep their own `body_weldid`, so Warp still moves their geoms.
    """
    return model.replace(body_mocapid=np.full_like(model.body_mocapid, -1))
