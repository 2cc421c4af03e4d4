"""Plays an episode of an evaluation again, and records it as a demonstration."""

import dataclasses
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from libero_mjx._jax.tables import stack, take
from libero_mjx._util.grouping import grouped
from libero_mjx._util.names import camera_names
from libero_mjx.env.suite import make_suite
from libero_mjx.training.collect import demonstration, film
from libero_mjx.training.demonstrations import Demonstration
from libero_mjx.training.replay import Recording, load_episodes, played


def replay_episodes(
    paths: str | Path | Sequence[str | Path],
    *,
    cameras: bool | Sequence[str] = False,
    image_size: int = 128,
    successes_only: bool = True,
    **settings: Any,
) -> list[Demonstration]:
    """Plays the episodes that an evaluation has kept, and gives each as a demonstration.

    Args:
        paths: Files of a run's folder `episodes`, or folders that hold them.
        cameras: Whose pictures are drawn. They need not be those that the policy saw.
        successes_only: Leaves out the episodes that do not reach their goal in the replay.
        **settings: Those of `make_suite`, such as `engine` and `renderer`.
    """
    listed = [paths] if isinstance(paths, str | Path) else paths
    episodes = load_episodes(Path(path).expanduser() for path in listed)
    return list(replayed(episodes, camera_names(cameras), image_size, successes_only, settings))


def replayed(
    episodes: Sequence[Recording],
    cameras: Sequence[str],
    size: int,
    successes_only: bool,
    settings: Mapping[str, Any],
) -> Iterator[Demonstration]:
    """Each is drawn when it is asked for, so only one's pictures are in memory."""
    episodes = [x for x in episodes if not (successes_only and x.succeeded is False)]
    # One task at a time, since each has textures of its own.
    for (spec, control, absolute), group in grouped(
        episodes, lambda x: (x.spec, x.control, x.absolute)
    ).items():
        suite = make_suite([spec], **{"protocol": "raw", **vars(control), **settings})
        batch = stack(played(suite, group))
        for index, episode in enumerate(group):
            states = take(batch, np.s_[: len(episode.actions) + 1, index])
            if successes_only and not states.success.any():
                continue
            before = take(states, slice(-1))
            if (before.mass_scale != 1).any() or (before.friction_scale != 1).any():
                warnings.warn(
                    "A demonstration does not keep the masses and friction that were varied in its "
                    "episode, so its actions may not succeed when they are played again.",
                    stacklevel=1,
                )
            pictures = {f"{name}_rgb": film(suite, before, name, size) for name in cameras}
            demo = demonstration(suite, spec, before, episode.actions, pictures)
            yield dataclasses.replace(demo, absolute=absolute)
