"""Whether an env on `fused` gives the same bits alone, in a batch, and in another process."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import flax.serialization
import jax
import numpy as np

import libero_mjx as lm
from bench.checks import Check
from libero_mjx.benchmark.workloads import recorded_episode
from libero_mjx.training.replay import Recording

TASK = "libero_spatial/0"


def check() -> Check:
    env, episode = lm.make(TASK, engine="fused", protocol="raw"), recorded_episode(TASK)
    half = len(episode.actions) // 2
    middle = _play(env, _first(env, episode), episode.actions[:half])
    alone = flax.serialization.to_bytes(_play(env, middle, episode.actions[half:]))
    others = {f"a batch of {size}": _in_batch(env, episode, size) for size in (7, 128)}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        others["another process"] = pool.submit(
            _resume, flax.serialization.to_bytes(middle), half
        ).result()
    differing = [name for name, saved in others.items() if saved != alone]
    return Check(
        f"One env alone, in {', in '.join(others)}",
        f"differs in {', '.join(differing)}"
        if differing
        else f"identical after {len(episode.actions)} steps",
        "identical bits",
        not differing,
    )


def _first(env: lm.Env, episode: Recording) -> lm.State:
    return env.reset_from(episode.init_state, episode.fixture_poses)


def _play(env: lm.Env, state: lm.State, actions: np.ndarray) -> lm.State:
    for action in actions:
        state = env.step(state, action)
    return state


def _in_batch(env: lm.Env, episode: Recording, size: int) -> bytes:
    """The episode's last state, played among envs that start elsewhere and act at random."""
    slot = size * 2 // 3
    state = jax.vmap(env.reset)(jax.random.split(jax.random.key(0), size))
    state = jax.tree.map(lambda batch, one: batch.at[slot].set(one), state, _first(env, episode))
    actions = np.random.default_rng(0).uniform(-1, 1, (len(episode.actions), size, 7))
    actions[:, slot] = episode.actions
    state, _ = jax.lax.scan(
        lambda s, a: (jax.vmap(env.step)(s, a), None), state, actions.astype(np.float32)
    )
    return flax.serialization.to_bytes(jax.tree.map(lambda batch: batch[slot], state))


def _resume(saved: bytes, step: int) -> bytes:
    env, episode = lm.make(TASK, engine="fused", protocol="raw"), recorded_episode(TASK)
    state = flax.serialization.from_bytes(env.reset_to(0), saved)
    return flax.serialization.to_bytes(_play(env, state, episode.actions[step:]))
