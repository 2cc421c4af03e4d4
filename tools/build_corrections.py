"""Rebuilds the start corrections in bundles/.

    python -m tools.build_corrections

An object that settles more than 2 mm or 2° from where upstream leaves it is started there instead.
That can disturb a neighbour, so the search repeats until it finds nothing new.
"""

from collections import defaultdict

import numpy as np

from bench.settling import settling_errors, upstream_poses
from libero_mjx import catalog
from libero_mjx.scene.scenes import Scenes
from libero_mjx.starts.stored import (
    Corrections,
    apply_corrections,
    load_starts,
    save_corrections,
    task_folder,
)

LIMIT_METRES = 0.002
LIMIT_DEGREES = 2.0


def main() -> None:
    scenes = Scenes(catalog.resolve_tasks(catalog.get_task_names()))
    corrections: list[Corrections] = [defaultdict(dict) for _ in scenes.specs]
    pending = {
        task_id: load_starts(spec, scenes.model_of(task_id), task_folder(spec), corrected=False)
        for task_id, spec in enumerate(scenes.specs)
    }
    while pending:
        print(f"Settling {len(pending)} tasks")
        for task_id, errors in settling_errors(scenes, pending).items():
            names, known = scenes.specs[task_id].object_names, corrections[task_id]
            poses = upstream_poses(scenes, task_id).round(7)
            is_off = (errors.metres > LIMIT_METRES) | (errors.degrees > LIMIT_DEGREES)
            new = [
                (i, k) for i, k in np.argwhere(is_off).tolist() if i not in known.get(names[k], ())
            ]
            for init_id, index in new:
                known[names[index]][init_id] = poses[init_id, index].tolist()
            apply_corrections(pending[task_id], scenes.model_of(task_id), known)
            if not new:
                del pending[task_id]
    for spec, found in zip(scenes.specs, corrections, strict=True):
        save_corrections(task_folder(spec), found)


if __name__ == "__main__":
    main()
