"""Relocations against the expert, which looks at every step, and a replay of it, which never does.

python -m bench.events --suite libero_object
"""

import argparse
from collections.abc import Sequence

import jax
import numpy as np

import libero_mjx as lm
from libero_mjx import training


def open_loop_replay(tasks: Sequence[str], episodes: int, steps: int) -> lm.Policy:
    """Repeats what the expert did from the same start when nothing happened."""
    suite = lm.make_suite(tasks, protocol="openvla")
    expert = lm.expert(suite)

    def actions(task_id: jax.Array, start: jax.Array) -> jax.Array:
        state = suite.reset_to(start, task_id)
        return training.rollout(suite, expert, state, jax.random.key(0), steps).actions

    recorded = jax.jit(jax.vmap(actions))(*np.indices((len(tasks), episodes)).reshape(2, -1))
    return lm.Policy(
        lambda table, _, state, key: (None, table[state.task_id, state.init_id, state.steps]),
        params=recorded.reshape(len(tasks), episodes, steps, -1),
        name="replay",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", default="libero_object")
    parser.add_argument("--episodes", type=int, default=3)
    parser.add_argument("--max-steps", type=int, default=280)
    args = parser.parse_args()

    kinds = ["target_relocation", "receptacle_relocation"]
    manifest = lm.generate_event_manifest(args.suite, events=kinds, episodes=args.episodes)
    tasks = list(dict.fromkeys(case["task_name"] for case in manifest["cases"]))
    for policy in ("expert", open_loop_replay(tasks, args.episodes, args.max_steps)):
        results = lm.evaluate_events(manifest, policy, max_steps=args.max_steps, videos=0)
        for row in results.study["by_event"]:
            print(
                f"{results.settings['policy']:7} {row['event']:22} {row['pairs']:4} pairs: "
                f"{row['base_rate']:6.1%} undisturbed, {row['changed_rate']:6.1%} with the event"
            )


if __name__ == "__main__":
    main()
