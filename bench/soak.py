"""Counts the faults in long episodes of random and of saturated actions, in every task.

python -m bench.soak --starts 2
"""

import argparse
import dataclasses
import sys
import time
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import libero_mjx as lm
from libero_mjx import training

_BATCH = 130
_HELD = 25  # steps for which a saturated action stays, so that the arm gets to hit things


def act(is_saturated: Any, episode_key: Any, state: lm.State, key: jax.Array) -> Any:
    corner = jax.random.rademacher(jax.random.fold_in(episode_key, state.steps // _HELD), (7,))
    return episode_key, jnp.where(is_saturated, corner, jax.random.uniform(key, (7,), minval=-1))


def faults(tasks: list[str], starts: int, steps: int) -> list[tuple[str, int, str, str]]:
    """Each as its task, start, kind of actions and cause. Success does not end an episode."""
    suite, found = lm.make_suite(tasks, engine="fused"), []
    policy = lm.Policy(act, lambda params, state, key: key)

    @jax.jit
    @jax.vmap
    def last_state(task_id: Any, start: Any, is_saturated: Any) -> lm.State:
        key = jax.random.fold_in(jax.random.key(task_id), start)
        acting, state = (
            dataclasses.replace(policy, params=is_saturated),
            suite.reset_to(start, task_id),
        )
        return training.rollout(suite, acting, state, key, steps, latch=False).state

    task_ids, places, kinds = np.indices((len(tasks), starts, 2)).reshape(3, -1)
    # Tasks take different starts, so that a share of the run still covers all fifty.
    episodes = np.column_stack([task_ids, (task_ids * starts + places) % 50, kinds])
    for first in range(0, len(episodes), _BATCH):
        batch = episodes[first : first + _BATCH]
        last = jax.device_get(last_state(*batch.T))
        ends_badly = last.fault | (last.steps != steps) | ~np.isfinite(last.qpos).all(axis=1)
        for task_id, start, kind, cause in np.column_stack([batch, last.fault_cause])[ends_badly]:
            actions = ("random", "saturated")[kind]
            found.append((tasks[task_id], int(start), actions, lm.Fault(cause).name))
            print("Fault:", *found[-1], flush=True)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=50, help="of each task")
    parser.add_argument("--steps", type=int, default=600)
    args = parser.parse_args()

    tasks, began = list(lm.get_task_names()), time.perf_counter()
    found = faults(tasks, args.starts, args.steps)
    episodes, seconds = 2 * len(tasks) * args.starts, time.perf_counter() - began
    print(f"{len(found)} faults in {episodes} episodes of {args.steps} steps, in {seconds:.0f} s")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
