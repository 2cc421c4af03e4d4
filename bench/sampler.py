"""Compares sampled starts with upstream's resets, coordinate by coordinate.

python -m bench.sampler --upstream DIR/python
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from scipy import stats

import libero_mjx as lm
from bench.upstream import Upstream
from libero_mjx import catalog

# Between them: every arena, yaw, objects on and in others, open drawers and doors, a lit stove.
TASKS = (
    *("libero_spatial/3", "libero_spatial/4", "libero_object/0", "libero_goal/0", "libero_10/0"),
    *("libero_10/5", "libero_10/9", "libero_90/0", "libero_90/39", "libero_90/16"),
)
_CONSTANT_BELOW = 1e-5


class Agreement(NamedTuple):
    constant_error: float  # of the coordinates that upstream never varies
    p_values: np.ndarray  # of the others, by a two-sample Kolmogorov-Smirnov test


def upstream_starts(upstream: Upstream, task: str, count: int) -> np.ndarray:
    drawn = upstream.call("resets", catalog.resolve_task(task).name, count=count)
    return np.array([[*one["qpos"], *np.ravel(one["fixture_poses"])] for one in drawn])


def agreement(task: str, theirs: np.ndarray) -> Agreement:
    env = lm.make(task, engine="fused", protocol="raw", starts="sampled", num_starts=1)
    states = jax.vmap(env.sample_start)(jax.random.split(jax.random.key(0), 2000))
    ours = np.hstack([states.qpos, states.fixture_poses.reshape(len(states.qpos), -1)])
    varies = np.ptp(theirs, axis=0) > _CONSTANT_BELOW
    return Agreement(
        abs(ours - theirs[0])[:, ~varies].max(),
        stats.ks_2samp(ours[:, varies], theirs[:, varies]).pvalue,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--upstream", type=Path, required=True, metavar="PYTHON")
    parser.add_argument("--task", nargs="+", default=TASKS)
    parser.add_argument("--resets", type=int, default=300)
    args = parser.parse_args()

    print(f"{'Task':18} {'Error of constants':>18} {'Varying':>8} {'Least p':>8}")
    with Upstream(args.upstream) as upstream:
        for task in args.task:
            error, p_values = agreement(task, upstream_starts(upstream, task, args.resets))
            print(f"{task:18} {error:18.1e} {len(p_values):8} {p_values.min():8.3f}", flush=True)


if __name__ == "__main__":
    main()
