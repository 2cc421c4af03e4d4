"""Which renderer draws when none is named. No choice is silent, since pictures change scores."""

import logging

from libero_mjx._jax.batching import on_cpu
from libero_mjx.render import gl_context

_log = logging.getLogger("libero_mjx")


def automatic(stays_on_gpu: bool) -> str:
    """`stays_on_gpu` says that neither the states nor their pictures must visit the host."""
    if not on_cpu() and not stays_on_gpu and gl_context.backend():
        _log.warning(
            "libero_mjx: rendering with 'opengl' (%s), as upstream does.", gl_context.backend()
        )
        return "opengl"
    renderer = _on_device()
    _log.warning(
        "libero_mjx: rendering with %r. Its pictures differ slightly from upstream's; "
        "renderer='opengl' matches them.",
        renderer,
    )
    return renderer


def for_published_scores(protocol: str) -> str:
    if gl_context.backend():
        return "opengl"
    _log.warning(
        "libero_mjx: published scores under %r were drawn with OpenGL, which does not work here. "
        "Rendering with 'raster', whose pictures differ slightly. %s",
        protocol,
        gl_context.HOW_TO_INSTALL,
    )
    return "raster"


def fastest() -> str:
    """For pictures that no policy sees."""
    return "raster" if on_cpu() else "opengl_fast" if gl_context.backend() else "warp_fast"


def _on_device() -> str:
    """On a GPU the ray tracer stays until the rasteriser has been measured beside it."""
    return "raster" if on_cpu() else "warp"
