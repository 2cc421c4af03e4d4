"""How many contacts there is room for. `python -m bench.contacts` compares this with real peaks."""

from typing import NamedTuple

import mujoco


class Buffers(NamedTuple):
    contacts: int  # one pool for the whole batch; it also holds the broadphase's pairs
    mesh_pairs: int  # a pool too: each takes kilobytes of scratch space
    rows_per_env: int


def default_max_contacts(model: mujoco.MjModel) -> int:
    """Objects are heaps of small boxes, and a scene's peak grows with their number."""
    is_free = model.body_dofnum[model.body_rootid[model.geom_bodyid]] == 6
    return 96 + 3 * int(is_free.sum())


def buffers_for(model: mujoco.MjModel, num_envs: int, max_contacts: int | None) -> Buffers:
    per_env = max_contacts or default_max_contacts(model)
    # Only the robot has meshes. One env may need many times the share that envs need on average.
    mesh_pairs = min(num_envs * per_env, per_env + num_envs * per_env // 8)
    # Three rows a contact, four at a finger, and one for each joint's friction or limit.
    return Buffers(num_envs * per_env, mesh_pairs, 3 * per_env + per_env // 8 + 24)
