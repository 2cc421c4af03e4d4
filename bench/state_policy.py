"""A small policy from the poses in `obs`, cloned from the expert until it is only fair."""

from collections.abc import Mapping
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import libero_mjx as lm
from libero_mjx import training
from libero_mjx._jax.tables import Column, PyTree

_PREDICTED, _EXECUTED, _BATCH = 8, 4, 256
_DEMONSTRATIONS, _ROUNDS, _UPDATES, _BLENDS = 32, 12, 150, 21
LEAST_RATE, _WANTED_RATE, MOST_RATE = 0.4, 0.65, 0.9


class _Network(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for _ in range(3):
            x = nn.gelu(nn.Dense(128)(x))
        return nn.Dense(_PREDICTED * 7)(x).reshape(*x.shape[:-1], _PREDICTED, 7)


def _features(obs: Mapping[str, Column]) -> jax.Array:
    """Upstream observes each of these too."""
    offsets = (obs["object_pos"] - obs["eef_pos"][None]).ravel()
    return jnp.hstack([obs["arm_joint_pos"], obs["gripper_joint_pos"], obs["eef_pos"], offsets])


def _predict(params: PyTree, features: jax.Array) -> PyTree:
    return _Network().apply(params["network"], (features - params["mean"]) / params["scale"])


def _act(params: PyTree, memory: None, state: lm.State, key: jax.Array) -> tuple[None, jax.Array]:
    chunk = _predict(params, _features(state.obs))[:_EXECUTED]
    return None, chunk.at[:, 6].set(chunk[:, 6].round())


def fair_policy(task: str, folder: Path, max_steps: int) -> lm.Policy:
    """Of its checkpoints, that whose rate is nearest 65%. No official start is used to choose."""
    if not (folder / "0").exists():
        checkpoints = _trained(lm.make(task))
        rates = _rates(task, checkpoints, max_steps)
        if rates.max() > MOST_RATE and not ((rates >= LEAST_RATE) & (rates <= MOST_RATE)).any():
            # Some tasks go from failure to mastery between two checkpoints.
            mastered = max(1, int((rates > MOST_RATE).argmax()))
            checkpoints = _blends(checkpoints[mastered - 1], checkpoints[mastered])
            rates = _rates(task, checkpoints, max_steps)
        training.save_checkpoint(folder, 0, checkpoints[abs(rates - _WANTED_RATE).argmin()])
    return lm.Policy(_act, params=training.load_params(folder))


def _rates(task: str, checkpoints: list[PyTree], max_steps: int) -> np.ndarray:
    named = {str(index): params for index, params in enumerate(checkpoints)}
    rows = lm.evaluate(
        task, lm.Policy(_act), checkpoints=named, starts="sampled", episodes=32, max_steps=max_steps
    ).tasks
    by_name = {row["checkpoint"]: row["rate"] for row in rows}
    return np.array([by_name[name] for name in named])


def _blends(first: PyTree, last: PyTree) -> list[PyTree]:
    return [optax.incremental_update(last, first, share) for share in jnp.linspace(0, 1, _BLENDS)]


def _trained(env: lm.Env) -> list[PyTree]:
    demos = training.collect_demonstrations(env, _DEMONSTRATIONS, noise=0.2)
    states, chunks = training.stack_demonstrations(env, demos, _PREDICTED)
    features, optimiser = jax.vmap(_features)(states.obs), optax.adamw(2e-3)
    scaling = {"mean": features.mean(0), "scale": features.std(0) + 0.01}

    def loss(network: PyTree, key: jax.Array) -> jax.Array:
        rows = jax.random.randint(key, (_BATCH,), 0, len(features))
        predicted = _predict(scaling | {"network": network}, features[rows])
        return abs(predicted - jnp.asarray(chunks)[rows]).mean()

    def update(carry: PyTree, key: jax.Array) -> PyTree:
        network, moments = carry
        change, moments = optimiser.update(jax.grad(loss)(network, key), moments, network)
        return (optax.apply_updates(network, change), moments), None

    network = _Network().init(jax.random.key(0), features[0])
    carry, checkpoints = (network, optimiser.init(network)), []
    for turn in range(1, _ROUNDS + 1):
        carry, _ = jax.lax.scan(update, carry, jax.random.split(jax.random.key(turn), _UPDATES))
        checkpoints.append(scaling | {"network": carry[0]})
    return checkpoints
