"""Plays an episode of an evaluation again, and records it as a demonstration."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

from libero_mjx._jax.tables import stack
from libero_mjx._util.names import camera_names
from libero_mjx.env.suite import Suite, make_suite
from libero_mjx.errors import InvalidValueError
from libero_mjx.training.collect import demonstration, film
from libero_mjx.training.demonstrations import Demonstration
from libero_mjx.training.replay import Recording, first_state, load_episodes, specs_of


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
    settings.setdefault("protocol", "raw")
    demonstrations = []
    for spec in specs_of(episodes):  # one at a time, since each has textures of its own
        suite = make_suite([spec], **settings)
        for episode in (episode for episode in episodes if episode.spec == spec):
            if not (successes_only and episode.succeeded is False):
                demo, succeeded = _recorded(suite, episode, camera_names(cameras), image_size)
                demonstrations += [demo] * (succeeded or not successes_only)
    return demonstrations


def _recorded(
    suite: Suite, episode: Recording, cameras: Sequence[str], size: int
) -> tuple[Demonstration, bool]:
    if episode.absolute:
        raise InvalidValueError(
            f"{episode.path} has absolute actions, and those of a demonstration are moves."
        )
    states = [jax.device_get(first_state(suite, episode))]
    for action in episode.actions:
        states.append(jax.device_get(suite.step(states[-1], action)))
    before = stack(states[:-1])
    pictures = {f"{name}_rgb": film(suite, before, name, size) for name in cameras}
    demo = demonstration(suite, episode.spec, before, episode.actions, pictures)
    return demo, any(state.success for state in states)
