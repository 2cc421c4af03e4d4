"""Records two resets of LeRobot's own LIBERO env, and of the EnvHub folder given as an argument."""

import sys
from pathlib import Path

import numpy as np
from lerobot.envs.configs import HubEnvConfig, LiberoEnvConfig
from lerobot.envs.factory import make_env

hub = Path(sys.argv[1])
options = {"task_ids": [8], "observation_height": 24, "observation_width": 32}
for config in (
    LiberoEnvConfig(task="libero_goal", **options),
    HubEnvConfig(
        task="libero_goal", hub_path=str(hub), trust_remote_code=True, make_env_kwargs=options
    ),
):
    envs = make_env(config, n_envs=2)["libero_goal"][8]
    seen = []
    for seed in (0, 2):
        seen.append(envs.reset(seed=seed)[0])
        seen.append(envs.step(np.full((2, 7), 0.5, np.float32))[0])
    about = envs.descriptor
    facts = about.features, about.action_feature, about.fps, about.max_episode_steps
    facts = repr((facts, envs.call("task_description")))
    arrays = {key: np.stack([obs[key] for obs in seen]) for key in sorted(seen[0])}
    np.savez(hub / f"{config.type}.npz", facts=facts, **arrays)
    envs.close()
