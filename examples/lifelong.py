"""Sequential fine-tuning against experience replay, with LIBERO's lifelong metrics.

python examples/lifelong.py runs/lifelong
libero-mjx eval --task libero_goal/8 libero_goal/1 libero_goal/6 \\
    --policy examples/lifelong.py:policy --checkpoint runs/lifelong/replay
"""

import argparse
import dataclasses
import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import optax
from bc_state import BATCH, PREDICTED, initial_params, loss_of, predict, to_actions

import libero_mjx as lm
from libero_mjx import training

TASKS = ("libero_goal/8", "libero_goal/1", "libero_goal/6")
REPLAY_MEMORY = 1000  # steps kept of each earlier task


def observe(state: lm.State) -> jax.Array:
    """The tasks share one scene, so only the task's id tells them apart."""
    return jnp.hstack([training.flat_observation(state), jax.nn.one_hot(state.task_id, len(TASKS))])


policy = lm.Policy(
    lambda params, _, state, key: (None, to_actions(predict(params, observe(state))))
)


@functools.partial(jax.jit, static_argnames="updates")
def train(params: Any, new: Any, old: Any, key: jax.Array, updates: int) -> Any:
    """Half of each batch comes from `new`, and half from `old`."""
    optimiser = optax.adamw(optax.warmup_cosine_decay_schedule(0, 2e-3, updates // 20, updates))

    def update(carry: Any, key: jax.Array) -> Any:
        network, moments = carry
        halves = [
            [x[jax.random.randint(key, (BATCH // 2,), 0, len(x))] for x in data]
            for data, key in zip((new, old), jax.random.split(key), strict=True)
        ]
        batch = map(jnp.concatenate, zip(*halves, strict=True))
        change, moments = optimiser.update(
            jax.grad(loss_of)(network, params, *batch), moments, network
        )
        return (optax.apply_updates(network, change), moments), None

    carry = params["network"], optimiser.init(params["network"])
    (network, _), _ = jax.lax.scan(update, carry, jax.random.split(key, updates))
    return params | {"network": network}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="for the checkpoints; a run there resumes")
    parser.add_argument("--demos", type=int, default=64, help="of each task")
    parser.add_argument("--rounds", type=int, default=2, help="for each task")
    parser.add_argument("--updates", type=int, default=1500, help="in each round")
    parser.add_argument("--episodes", type=int, default=20, help="in each evaluation")
    parser.add_argument("--max-steps", type=int, default=150)
    args = parser.parse_args()

    suite = lm.make_suite(TASKS)
    demos = training.collect_demonstrations(suite, args.demos, noise=0.2)
    states, chunks = training.stack_demonstrations(suite, demos, PREDICTED)
    everything = observe(states), jnp.asarray(chunks)
    data = [[x[states.task_id == task_id] for x in everything] for task_id in range(len(TASKS))]

    def learn(method: str, task_id: int, kept: lm.Policy | None) -> Iterator[lm.Policy]:
        params = kept.params if kept else initial_params(data[0][0])
        if not kept:  # the first task alone would scale the other tasks' ids out of all proportion
            params["scale"] = params["scale"].at[-len(TASKS) :].set(0.3)
        old = data[task_id]
        if method == "replay" and task_id:
            kept_steps = [
                [x[:: len(x) // REPLAY_MEMORY + 1] for x in task] for task in data[:task_id]
            ]
            old = list(map(jnp.concatenate, zip(*kept_steps, strict=True)))
        yield dataclasses.replace(policy, params=params)
        for turn in range(task_id * args.rounds + 1, (task_id + 1) * args.rounds + 1):
            if not (args.output / method / str(turn)).exists():
                params = train(params, data[task_id], old, jax.random.key(turn), args.updates)
                training.save_checkpoint(args.output / method, turn, params)
            params = training.load_params(args.output / method / str(turn))
            yield dataclasses.replace(policy, params=params)

    for method in ("sequential", "replay"):
        results = lm.evaluate_lifelong(
            TASKS,
            functools.partial(learn, method),
            episodes=args.episodes,
            max_steps=args.max_steps,
        )
        print(f"{method}: curves {results.curves}\n{results.matrix}")
        print(
            f"FWT {results.forward_transfer:.2f}, NBT {results.negative_backward_transfer:.2f}, "
            f"AUC {results.auc:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
