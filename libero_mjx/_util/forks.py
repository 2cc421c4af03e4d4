"""JAX's threads do not survive a fork, so an env would wait for them without end."""

import os
import sys

from libero_mjx.errors import UnavailableError

_has_lost_threads = False


def has_lost_threads() -> bool:
    return _has_lost_threads


def refuse_forked_child() -> None:
    if _has_lost_threads:
        raise UnavailableError(
            "This process was forked after JAX had started, and an env cannot run in it. Start it "
            "with multiprocessing.get_context('spawn'), or step the envs as one batch."
        )


def _note_fork() -> None:
    global _has_lost_threads
    # JAX has no public way to ask this without starting.
    bridge = sys.modules.get("jax._src.xla_bridge")
    _has_lost_threads = bridge is not None and bridge.backends_are_initialized()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
