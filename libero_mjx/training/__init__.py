"""Everything between `step` and a trained policy. See docs/training.md."""

from libero_mjx.training.auto_reset import AutoReset, Episode, Transition, sample_pool
from libero_mjx.training.checkpoints import load_checkpoint, load_params, save_checkpoint
from libero_mjx.training.collect import collect_demonstrations
from libero_mjx.training.demonstration_files import load_demonstrations, save_demonstrations
from libero_mjx.training.demonstrations import Demonstration, stack_demonstrations
from libero_mjx.training.rewards import reward_function
from libero_mjx.training.rollouts import Rollout, flat_observation, rollout, step_chunk

__all__ = [
    "AutoReset",
    "Demonstration",
    "Episode",
    "Rollout",
    "Transition",
    "collect_demonstrations",
    "flat_observation",
    "load_checkpoint",
    "load_demonstrations",
    "load_params",
    "reward_function",
    "rollout",
    "sample_pool",
    "save_checkpoint",
    "save_demonstrations",
    "stack_demonstrations",
    "step_chunk",
]
