"""Seeded weights and inputs for the baselines. Both interpreters import this."""

import zlib

import numpy as np

CONSTANTS = ("pos_x", "pos_y", "inv_freq", "num_batches_tracked")
STEPS = 12  # two more than a transformer remembers


def made_up_tensor(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """No value is a default, and they are large enough for every input to reach the output."""
    name = name.replace("extra_encoder.encoders.1", "extra_encoder.proprio_mlp")  # one layer
    values = np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)
    if len(shape) in (2, 4):
        values *= np.sqrt(3 / np.prod(shape[1:]))
    elif len(shape) == 1:
        values = 0.3 * values + name.endswith((".weight", ".running_var"))
    return values.astype(np.float32)


def made_up_steps(size: int) -> dict[str, np.ndarray]:
    """Under the names of LIBERO's files."""
    rng = np.random.RandomState(0)

    def pictures() -> np.ndarray:
        blocks = rng.randint(0, 200, (STEPS, 8, 8, 3)).repeat(size // 8, 1).repeat(size // 8, 2)
        return (blocks + rng.randint(0, 56, blocks.shape)).astype(np.uint8)

    return {
        "agentview_rgb": pictures(),
        "eye_in_hand_rgb": pictures(),
        "joint_states": rng.uniform(-2, 2, (STEPS, 7)).astype(np.float32),
        "gripper_states": rng.uniform(-1, 1, (STEPS, 2)).astype(np.float32),
    }


def made_up_embedding(task: int) -> np.ndarray:
    return np.random.RandomState(task).uniform(-1, 1, 768).astype(np.float32)
