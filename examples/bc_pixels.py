"""Behaviour cloning from both cameras and the joints alone, with a small convolutional network.

python examples/bc_pixels.py runs/pixels
libero-mjx eval --task libero_90/9 --policy examples/bc_pixels.py:policy --checkpoint runs/pixels
"""

import argparse
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import libero_mjx as lm
from libero_mjx import training

CAMERAS, SIZE = ("agentview", "eye_in_hand"), 64
PREDICTED, EXECUTED = 10, 5
BATCH, FRAME_STRIDE = 64, 3


class Network(nn.Module):
    @nn.compact
    def __call__(self, pictures: jax.Array, joints: jax.Array) -> jax.Array:
        features = [nn.gelu(nn.Dense(64)(joints))]
        for x in jnp.unstack(pictures / 64 - 2, axis=1):
            x = nn.relu(nn.Conv(24, (4, 4), 4)(x))
            for width in (32, 32):
                x = nn.relu(nn.Conv(width, (3, 3), 2)(x))
            features.append(nn.LayerNorm()(nn.Dense(96)(x.reshape(len(x), -1))))
        x = jnp.hstack(features)
        for _ in range(2):
            x = nn.gelu(nn.Dense(256)(x))
        return nn.Dense(PREDICTED * 7)(x).reshape(-1, PREDICTED, 7)


def joints_of(state: lm.State) -> jax.Array:
    arm = state.obs["arm_joint_pos"] - np.array([0, 0.3, 0, -2, 0, 2.3, 0.5], np.float32)
    return jnp.hstack([3 * arm, 50 * state.obs["gripper_joint_pos"]])


def act(params: Any, memory: None, state: lm.State, key: jax.Array) -> tuple[None, jax.Array]:
    pictures = jnp.stack([state.obs[f"{camera}_rgb"] for camera in CAMERAS])
    chunk: Any = Network().apply(params, pictures[None], joints_of(state)[None])
    # The gripper goes by sign alone, so what is near 0 must be rounded to it.
    return None, chunk[0, :EXECUTED].at[:, 6].set(jnp.round(chunk[0, :EXECUTED, 6]))


policy = lm.Policy(act, cameras=CAMERAS, image_size=SIZE)


def dataset(env: lm.Env, demos: int) -> dict[str, Any]:
    """Steps in a row look alike, so only every third gets its pictures."""
    demonstrations = training.collect_demonstrations(env, demos, noise=0.2)
    stacked = training.stack_demonstrations(env, demonstrations, PREDICTED)
    states, chunks = jax.tree.map(lambda x: x[::FRAME_STRIDE], stacked)
    pictures = jax.lax.map(
        lambda state: jnp.stack([env.render(state, camera, SIZE) for camera in CAMERAS]),
        states,
        batch_size=32,
    )
    return {"pictures": pictures, "joints": joints_of(states), "chunks": chunks}


def loss_of(params: Any, batch: dict[str, jax.Array], key: jax.Array) -> jax.Array:
    gain_key, pixel_key, joint_key = jax.random.split(key, 3)
    # Another renderer shades a little differently, and the official starts move the arm a little.
    gain = 1 + 0.06 * jax.random.normal(gain_key, (BATCH, len(CAMERAS), 1, 1, 3))
    grain = 4 * jax.random.normal(pixel_key, batch["pictures"].shape[1:])
    joints = batch["joints"] + 0.03 * jax.random.normal(joint_key, batch["joints"].shape)
    predicted: Any = Network().apply(params, gain * batch["pictures"] + grain, joints)
    return abs(predicted - batch["chunks"]).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="for the checkpoints; a run there resumes")
    parser.add_argument("--task", default="libero_90/9")
    parser.add_argument("--demos", type=int, default=160)
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--updates", type=int, default=1500, help="in each round")
    parser.add_argument("--renderer", default="auto", help="of the training pictures")
    args = parser.parse_args()

    file = args.output / "dataset.npz"
    if not file.exists():
        data = dataset(lm.make(args.task, renderer=args.renderer), args.demos)
        args.output.mkdir(parents=True, exist_ok=True)
        np.savez(args.output / "partial.npz", **data)
        (args.output / "partial.npz").rename(file)
    data = jax.device_put(dict(np.load(file)))

    optimiser = optax.adamw(optax.cosine_decay_schedule(1e-3, args.rounds * args.updates))
    params = Network().init(jax.random.key(0), data["pictures"][:1], data["joints"][:1])
    done, params, moments = training.load_checkpoint(args.output, params, optimiser.init(params))

    @jax.jit
    def update(params: Any, moments: Any, data: Any, number: int) -> Any:
        row_key, key = jax.random.split(jax.random.key(number))
        rows = jax.random.randint(row_key, (BATCH,), 0, len(data["chunks"]))
        batch = {name: values[rows] for name, values in data.items()}
        loss, slope = jax.value_and_grad(loss_of)(params, batch, key)
        change, moments = optimiser.update(slope, moments, params)
        return optax.apply_updates(params, change), moments, loss

    for turn in range(done + 1, args.rounds + 1):
        losses = []
        # Not a scan: on a CPU, XLA's convolutions are much slower inside a loop.
        for number in range((turn - 1) * args.updates, turn * args.updates):
            params, moments, loss = update(params, moments, data, number)
            losses.append(float(loss))
        training.save_checkpoint(args.output, turn, params, moments)
        print(f"{turn * args.updates} updates: loss {np.mean(losses):.4f}", flush=True)


if __name__ == "__main__":
    main()
