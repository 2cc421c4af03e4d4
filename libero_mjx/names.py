"""The choices that both the library and the command line offer. Importing this loads no JAX."""

ENGINES = ("auto", "cpu", "mjx")
GRAPH_MODES = ("warp", "warp_staged", "warp_staged_ex")
RENDERERS = ("auto", "opengl", "opengl_fast", "warp", "warp_fast")
EVENTS = (
    *("target_relocation", "receptacle_relocation", "camera_shift", "sensor_noise_onset"),
    *("illumination_switch", "visual_theme_switch", "distractor_burst", "obstacle_insertion"),
)
