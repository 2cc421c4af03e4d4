"""Behaviour cloning from the true state, on the expert's demonstrations from sampled starts.

python examples/bc_state.py runs/bc
libero-mjx eval --task libero_object/0 --policy examples/bc_state.py:policy --checkpoint runs/bc
"""

import argparse
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import libero_mjx as lm
from libero_mjx import training

PREDICTED, EXECUTED = 8, 4
BATCH = 256


class Network(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for _ in range(3):
            x = nn.gelu(nn.Dense(256)(x))
        return nn.Dense(PREDICTED * 7)(x).reshape(*x.shape[:-1], PREDICTED, 7)


def predict(params: Any, observation: jax.Array) -> Any:
    return Network().apply(params["network"], (observation - params["mean"]) / params["scale"])


def to_actions(chunk: jax.Array) -> jax.Array:
    """The gripper goes by sign alone, so what is near 0 must be rounded to it."""
    return chunk[:EXECUTED].at[:, 6].set(jnp.round(chunk[:EXECUTED, 6]))


def act(params: Any, memory: None, state: lm.State, key: jax.Array) -> tuple[None, jax.Array]:
    return None, to_actions(predict(params, training.flat_observation(state)))


policy = lm.Policy(act)


def initial_params(observations: jax.Array) -> dict[str, Any]:
    network = Network().init(jax.random.key(0), observations[0])
    return {"network": network, "mean": observations.mean(0), "scale": observations.std(0) + 0.03}


def loss_of(network: Any, params: Any, observations: jax.Array, chunks: jax.Array) -> jax.Array:
    return abs(predict(params | {"network": network}, observations) - chunks).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="for the checkpoints; a run there resumes")
    parser.add_argument("--task", default="libero_object/0")
    parser.add_argument("--demos", type=int, default=192)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--updates", type=int, default=2000, help="in each round")
    parser.add_argument("--episodes", type=int, default=50, help="official starts, after each")
    args = parser.parse_args()

    env, file = lm.make(args.task), args.output / "demos.hdf5"
    if not file.exists():
        demos = training.collect_demonstrations(env, args.demos, noise=0.2)
        training.save_demonstrations(file, demos)
    demos = training.load_demonstrations(file)
    states, chunks = training.stack_demonstrations(env, demos, PREDICTED)
    data = training.flat_observation(states), jnp.asarray(chunks)

    optimiser = optax.adamw(optax.cosine_decay_schedule(2e-3, args.rounds * args.updates))
    params = initial_params(data[0])
    done, params, moments = training.load_checkpoint(
        args.output, params, optimiser.init(params["network"])
    )

    @jax.jit
    def train(params: Any, moments: Any, data: Any, key: jax.Array) -> Any:
        def update(carry: Any, key: jax.Array) -> Any:
            network, moments = carry
            rows = jax.random.randint(key, (BATCH,), 0, len(data[0]))
            loss, slope = jax.value_and_grad(loss_of)(network, params, *(x[rows] for x in data))
            change, moments = optimiser.update(slope, moments, network)
            return (optax.apply_updates(network, change), moments), loss

        keys = jax.random.split(key, args.updates)
        (network, moments), losses = jax.lax.scan(update, (params["network"], moments), keys)
        return params | {"network": network}, moments, losses.mean()

    for turn in range(done + 1, args.rounds + 1):
        params, moments, loss = train(params, moments, data, jax.random.key(turn))
        training.save_checkpoint(args.output, turn, params, moments)
        print(f"{turn * args.updates} updates: loss {loss:.4f}", flush=True)

    if args.episodes:
        saved = [args.output / str(turn) for turn in range(1, args.rounds + 1)]
        results = lm.evaluate(args.task, policy, checkpoints=saved, episodes=args.episodes)
        for row in results.tasks:
            print(f"{row['checkpoint']}: {row['successes']} of {row['scored']} official starts")


if __name__ == "__main__":
    main()
