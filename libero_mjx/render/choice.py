"""Which renderer draws when none is named. No choice is silent, since pictures change scores."""

import logging

from libero_mjx._jax.devices import on_cpu
from libero_mjx._warp.cuda import warp_has_gpu
from libero_mjx.render import gl_context

_log = logging.getLogger("libero_mjx")


def automatic(is_on_cpu: bool) -> str:
    if not is_on_cpu and not warp_has_gpu() and gl_context.backend():
        return _as_upstream()
    # On a GPU the ray tracer stays until the rasteriser has been measured beside it.
    renderer = "raster" if is_on_cpu else "warp"
    _log.warning(
        "libero_mjx: rendering with %r. Its pictures differ slightly from upstream's; "
        "renderer='opengl' matches them.",
        renderer,
    )
    return renderer


def for_evaluation(is_on_cpu: bool) -> str:
    """Beside a GPU, OpenGL is nearer to upstream than the ray tracer, and on a GPU it is quick."""
    if is_on_cpu or not gl_context.draws_on_gpu():
        return automatic(is_on_cpu)
    return _as_upstream()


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


def _as_upstream() -> str:
    _log.warning("libero_mjx: rendering with 'opengl', as upstream does.")
    return "opengl"
