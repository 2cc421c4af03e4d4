"""Rebuilds bundles/ from upstream's `.pruned_init` files.

    python -m tools.build_bundles [--upstream DIR/python]

With `--upstream` it also records where upstream leaves each object after settling (about half an
hour). Then run `tools.build_corrections`.
"""

import argparse
from pathlib import Path

import numpy as np
from rich.progress import track

from bench.settling import PROTOCOL, UPSTREAM_SETTLED
from bench.upstream import Upstream
from libero_mjx import catalog
from libero_mjx.assets.store import fetch
from libero_mjx.scene.compiler import compile_scene
from libero_mjx.scene.layout import layout_of
from libero_mjx.starts.stored import convert_init_file, task_folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upstream", type=Path, help="an interpreter that can import upstream")
    python = parser.parse_args().upstream
    specs = catalog.resolve_tasks(catalog.get_task_names())
    files = fetch(catalog.init_file(spec.name) for spec in specs)
    all_starts = [
        convert_init_file(spec, compile_scene(spec), file, task_folder(spec))
        for spec, file in zip(specs, files, strict=True)
    ]
    if python is None:
        return
    actions = np.tile(PROTOCOL.settle_action, (PROTOCOL.settle_steps, 1))
    settled = {}
    with Upstream(python) as upstream:
        for spec, starts in track(list(zip(specs, all_starts, strict=True))):
            results = upstream.run(
                spec.name,
                starts.flat_states(),
                layout_of(spec).fixture_names,
                starts.fixture_poses,
                [actions] * len(starts.qpos),
            )
            qpos = np.array([result["state"] for result in results])[
                :, 1 : 1 + starts.qpos.shape[1]
            ]
            settled[spec.name] = qpos.astype(np.float32)
    np.savez_compressed(UPSTREAM_SETTLED, allow_pickle=False, **settled)


if __name__ == "__main__":
    main()
