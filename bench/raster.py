"""The rasteriser's pictures beside OpenGL's, in every stock scene. It fails if a bar is missed.

    python -m bench.raster [--json FILE]

Both cameras draw three moments of each scene, as the hand goes down to an object.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import libero_mjx as lm
from libero_mjx import catalog
from libero_mjx.cli.common import print_table
from libero_mjx.render.stage import appearance_of

CAMERAS = ("agentview", "eye_in_hand")
MOMENTS = (0, 10, 40)
PICTURES = (("rgb", 128), ("rgb", 256), ("depth", 128), ("geom_segmentation", 128))
MEAN_ERROR, WORST_ERROR, AGREEING_PIXELS = 1.0, 2.0, 0.99
_SCENES_AT_ONCE = 8  # OpenGL holds some hundreds of megabytes for each


def groups_of_scenes() -> list[list[lm.TaskSpec]]:
    specs = map(catalog.resolve_task, lm.get_task_names())
    scenes = list({appearance_of(spec): spec for spec in specs}.values())
    return [scenes[i : i + _SCENES_AT_ONCE] for i in range(0, len(scenes), _SCENES_AT_ONCE)]


def moments_in(suite: lm.Suite) -> lm.State:
    """A batch of each moment of each task."""

    def approach(state: lm.State) -> lm.State:
        way = state.obs["object_pos"][0] + np.array([0, 0, 0.08]) - state.obs["eef_pos"]
        return suite.step(state, jnp.append(20 * way, np.array([0, 0, 0.1, -1])))

    step = jax.jit(jax.vmap(approach))
    states = [jax.vmap(suite.reset_to, (None, 0))(0, np.arange(suite.num_tasks))]
    while len(states) <= MOMENTS[-1]:
        states.append(step(states[-1]))
    return jax.tree.map(lambda *rows: jnp.concatenate(rows), *(states[t] for t in MOMENTS))


def drawn(suite: lm.Suite, states: lm.State, output: str, size: int) -> np.ndarray:
    """With axes of cameras and states."""

    def pictures(camera: str) -> jax.Array:
        return jax.vmap(lambda state: suite.render(state, camera, size, output=output))(states)

    return np.array([pictures(camera) for camera in CAMERAS], float)


def agreement(output: str, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Of each picture: the mean error of colours, or the share of the pixels that agree."""
    gaps = abs(ours - theirs).reshape(*ours.shape[:2], -1)
    return (gaps if output == "rgb" else gaps < 0.002).mean(2)


def compare(specs: list[lm.TaskSpec]) -> Iterator[dict[str, Any]]:
    raster, opengl = (
        lm.make_suite(specs, engine="fused", protocol="raw", renderer=name)
        for name in ("raster", "opengl")
    )
    states = moments_in(raster)
    for output, size in PICTURES:
        values = agreement(output, *(drawn(s, states, output, size) for s in (raster, opengl)))
        for (camera, row), value in np.ndenumerate(values):
            moment, task = divmod(row, len(specs))
            frame = f"{specs[task].name}, step {MOMENTS[moment]}, {CAMERAS[camera]}"
            yield {"picture": (output, size), "frame": frame, "value": value}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="also write every measurement to this file")
    args = parser.parse_args()

    frames = [frame for group in groups_of_scenes() for frame in compare(group)]
    rows = []
    for output, size in PICTURES:
        values = [frame["value"] for frame in frames if frame["picture"] == (output, size)]
        mean, worst = np.mean(values), (max if output == "rgb" else min)(values)
        holds = mean <= MEAN_ERROR and worst <= WORST_ERROR
        holds = holds if output == "rgb" else worst >= AGREEING_PIXELS
        form = ".2f" if output == "rgb" else ".2%"
        rows.append(
            {"Output": output, "Size": size, "Frames": len(values)}
            | {"Mean": f"{mean:{form}}", "Worst": f"{worst:{form}}", "Holds": bool(holds)}
        )
    print_table(rows)
    if args.json:
        args.json.write_text(json.dumps(frames, indent=1) + "\n")
    raise SystemExit(not all(row["Holds"] for row in rows))


if __name__ == "__main__":
    main()
