"""The choices that both the library and the command line offer. Importing this loads no JAX."""

from collections.abc import Iterable

from libero_mjx.errors import InvalidTypeError

ENGINES = ("auto", "fused", "cpu", "mjx")
GRAPH_MODES = ("warp", "warp_staged", "warp_staged_ex")
RENDERERS = ("auto", "raster", "opengl", "opengl_fast", "warp", "warp_fast")
LEROBOT_FORMATS = ("lerobot", "openpi")
EVENTS = (
    "target_relocation", "receptacle_relocation", "camera_shift", "sensor_noise_onset",
    "illumination_switch", "visual_theme_switch", "distractor_burst", "obstacle_insertion",
)  # fmt: skip


def camera_names(cameras: object) -> tuple[str, ...]:
    """From one name, several, True for the two that policies use, or None."""
    if cameras is None or isinstance(cameras, bool):
        return ("agentview", "eye_in_hand") if cameras else ()
    names = tuple(cameras) if isinstance(cameras, Iterable) else (cameras,)
    if not all(isinstance(name, str) for name in names):
        raise InvalidTypeError(f"cameras is True, a name or a list of names, not {cameras!r}.")
    return (cameras,) if isinstance(cameras, str) else names
