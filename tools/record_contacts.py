"""Records the contacts of upstream's MuJoCo that the tests hold our colliders to.

python -m tools.record_contacts --upstream DIR/python
"""

import argparse
from pathlib import Path

import numpy as np

from bench import shapes
from bench.colliders import RECORDED, RECORDED_EVERY, upstream_contacts
from bench.upstream import Upstream
from libero_mjx._util.archives import npz_bytes
from libero_mjx._util.files import write_atomically
from libero_mjx.training.replay import load_episodes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upstream", type=Path, required=True, help="see bench/upstream/install")
    arrays = {}
    with Upstream(parser.parse_args().upstream) as upstream:
        for first, second in shapes.PAIRS:
            xml = shapes.scene_of(first, second)
            poses = shapes.touching_poses(xml, 1000 if first == second == "box" else 100)
            arrays[f"poses/{first}/{second}"] = poses
            arrays[f"shapes/{first}/{second}"] = upstream.ask(
                "two_geoms", xml=xml, positions=poses.tolist()
            )
        for episode in load_episodes([RECORDED.with_name("episodes")]):
            rows = upstream_contacts(upstream, episode, RECORDED_EVERY)
            arrays[f"episodes/{episode.spec.name}"] = rows
    write_atomically(RECORDED, npz_bytes({k: np.float32(rows) for k, rows in arrays.items()}))


if __name__ == "__main__":
    main()
