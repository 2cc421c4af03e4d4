"""Keeps compiled programs on disk, so that a second run starts in seconds."""

import warnings

import jax
from jax.experimental.compilation_cache import compilation_cache

from libero_mjx._util.files import cache_dir


def enable_compilation_cache() -> None:
    """Leaves alone a cache that the user has set up, or has turned off."""
    config = jax.config.values
    if config["jax_enable_compilation_cache"] and config["jax_compilation_cache_dir"] is None:
        folder = cache_dir() / "xla"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:  # JAX would complain at every compilation
            warnings.warn(
                f"Cannot cache compiled programs in {folder}: {error.strerror}. "
                "Choose another cache folder with LIBERO_MJX_CACHE.",
                stacklevel=1,
            )
            return
        compilation_cache.set_cache_dir(str(folder))
        # The default, one second, would leave out `reset`.
        least = min(config["jax_persistent_cache_min_compile_time_secs"], 0.1)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", least)
        compilation_cache.reset_cache()  # an earlier compilation has noted that there was none
