"""PPO on the true state, with the rollout and the update in one jitted function.

python examples/ppo.py runs/ppo    # add --num-envs 4096 on a GPU
libero-mjx eval --task libero_90/0 --policy examples/ppo.py:policy --checkpoint runs/ppo
"""

import argparse
import dataclasses
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import libero_mjx as lm
from libero_mjx import training

HORIZON, EPISODE_STEPS = 32, 96
EPOCHS, MINIBATCHES = 4, 8
DISCOUNT, TRACE_DECAY, CLIP = 0.97, 0.9, 0.2
# Full-speed turns would only fling the wrist about.
ACTION_SCALE = (1, 1, 1, 0.2, 0.2, 0.2, 1)


class ActorCritic(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        def head(width: int, gain: float) -> jax.Array:
            hidden = nn.tanh(nn.Dense(128)(nn.tanh(nn.Dense(128)(x))))
            return nn.Dense(width, kernel_init=nn.initializers.orthogonal(gain))(hidden)

        log_std = self.param("log_std", nn.initializers.constant(-0.5), (7,))
        return head(7, 0.01), jnp.exp(log_std), head(1, 0.1)[..., 0]


def forward(params: Any, observation: jax.Array) -> Any:
    return ActorCritic().apply(params["network"], observation - params["centre"])


def observe(state: lm.State) -> jax.Array:
    return 3 * training.flat_observation(state)


def act(params: Any, memory: None, state: lm.State, key: jax.Array) -> tuple[None, jax.Array]:
    return None, forward(params, observe(state))[0] * jnp.array(ACTION_SCALE)


policy = lm.Policy(act)


def log_density(action: jax.Array, mean: jax.Array, std: jax.Array) -> jax.Array:
    return jax.scipy.stats.norm.logpdf(action, mean, std).sum(-1)


def loss_of(network: Any, params: Any, batch: dict[str, jax.Array]) -> jax.Array:
    mean, std, value = forward(params | {"network": network}, batch["observation"])
    ratio = jnp.exp(log_density(batch["action"], mean, std) - batch["log_density"])
    advantage = jax.nn.standardize(batch["advantage"], epsilon=1e-10)
    gain = jnp.minimum(ratio * advantage, ratio.clip(1 - CLIP, 1 + CLIP) * advantage)
    return ((value - batch["value"] - batch["advantage"]) ** 2 / 2 - gain).mean()


def first_params(pool: lm.State) -> Any:
    centre = observe(pool).mean(0)
    return {"network": ActorCritic().init(jax.random.key(2), centre), "centre": centre}


def make_episodes(env: lm.Env) -> training.AutoReset:
    dense = training.reward_function(env, "dense")
    # Progress, and not the level, so that nothing is gained by putting off success.
    return training.AutoReset(
        env, max_steps=EPISODE_STEPS, reward=lambda a, b: 10 * (dense(b) - dense(a))
    )


def make_iteration(auto: training.AutoReset, optimiser: optax.GradientTransformation) -> Any:
    @jax.jit
    def iteration(params: Any, moments: Any, episodes: Any, pool: lm.State, key: jax.Array) -> Any:
        def step(episodes: training.Episode, key: jax.Array) -> Any:
            observation = observe(episodes.state)
            mean, std, value = forward(params, observation)
            action = mean + std * jax.random.normal(key, mean.shape)
            scaled = action * jnp.array(ACTION_SCALE)
            episodes, result = jax.vmap(auto.step, (0, 0, None))(episodes, scaled, pool)
            # An episode that was only cut short still has a future, from its final observation.
            future = forward(params, observe(result.final))[2] * ~result.terminated
            return episodes, {
                "observation": observation,
                "action": action,
                "log_density": log_density(action, mean, std),
                "value": value,
                "surprise": result.reward + DISCOUNT * future - value,
                "done": result.done,
                "success": result.terminated,
            }

        def look_back(later: jax.Array, now: dict[str, jax.Array]) -> Any:
            advantage = now["surprise"] + DISCOUNT * TRACE_DECAY * later * ~now["done"]
            return advantage, advantage

        def update(carry: Any, rows: jax.Array) -> Any:
            network, moments = carry
            slope = jax.grad(loss_of)(network, params, {k: x[rows] for k, x in flat.items()})
            change, moments = optimiser.update(slope, moments)
            return (optax.apply_updates(network, change), moments), None

        step_key, order_key = jax.random.split(key)
        episodes, log = jax.lax.scan(step, episodes, jax.random.split(step_key, HORIZON))
        _, log["advantage"] = jax.lax.scan(look_back, 0 * log["value"][0], log, reverse=True)
        flat = {name: x.reshape(-1, *x.shape[2:]) for name, x in log.items()}
        rows = jnp.tile(jnp.arange(len(flat["done"])), (EPOCHS, 1))
        rows = jax.random.permutation(order_key, rows, axis=1, independent=True)
        carry = params["network"], moments
        (network, moments), _ = jax.lax.scan(update, carry, rows.reshape(EPOCHS * MINIBATCHES, -1))
        counts = jnp.array([log["success"].sum(), log["done"].sum()])
        return params | {"network": network}, moments, episodes, counts

    return iteration


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="for the checkpoints; a run there resumes")
    parser.add_argument("--task", default="libero_90/0")
    parser.add_argument("--num-envs", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--iterations", type=int, default=3, help="in each round")
    parser.add_argument("--episodes", type=int, default=50, help="official starts, at the end")
    args = parser.parse_args()

    env = lm.make(args.task)
    auto = make_episodes(env)
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(5e-4))
    iteration = make_iteration(auto, optimiser)

    pool = training.sample_pool(env, jax.random.key(0), args.num_envs)
    episodes = auto.reset_batch(jax.random.key(1), args.num_envs, pool)
    params = first_params(pool)
    done, params, (moments, episodes) = training.load_checkpoint(
        args.output, params, (optimiser.init(params["network"]), episodes)
    )
    for turn in range(done + 1, args.rounds + 1):
        pool_key, *keys = jax.random.split(jax.random.key(2 + turn), 1 + args.iterations)
        pool, successes, ended = training.sample_pool(env, pool_key, args.num_envs), 0, 0
        for key in keys:
            params, moments, episodes, counts = iteration(params, moments, episodes, pool, key)
            successes, ended = successes + int(counts[0]), ended + int(counts[1])
        training.save_checkpoint(args.output, turn, params, (moments, episodes))
        steps = turn * args.iterations * HORIZON * args.num_envs
        print(f"{steps} steps: {successes} of {ended} training episodes succeed", flush=True)

    if args.episodes:
        trained = dataclasses.replace(policy, params=params)
        rate = lm.evaluate(args.task, trained, episodes=args.episodes).success_rate
        print(f"Success on {args.episodes} official starts: {rate:.0%}")


if __name__ == "__main__":
    main()
