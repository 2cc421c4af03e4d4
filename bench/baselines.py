"""The baselines beside upstream's PyTorch code. It exits with 1 if a bar is missed.

python -m bench.baselines --lifelong DIR/lifelong/python
"""

import argparse
import dataclasses
import functools
import itertools
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import jax
import numpy as np

import libero_mjx as lm
from bench.checks import Check, print_checks
from bench.upstream import Upstream
from bench.upstream.made_up_weights import STEPS, made_up_embedding, made_up_steps
from libero_mjx._jax.tables import PyTree, take
from libero_mjx.baselines import embed_instructions, load_policy
from libero_mjx.baselines.acting import network_for, no_memory, respond
from libero_mjx.baselines.algorithms import er
from libero_mjx.baselines.architecture import POLICIES, Architecture
from libero_mjx.baselines.folder import TrainingFolder
from libero_mjx.baselines.image_augmentation import jitter
from libero_mjx.baselines.learning import Learner
from libero_mjx.baselines.networks.network import Inputs, parameter_count
from libero_mjx.baselines.owners import by_path
from libero_mjx.baselines.settings import Settings
from libero_mjx.baselines.sources import read_episodes
from libero_mjx.baselines.torch_checkpoints import TORCH_POLICIES, read_torch_checkpoint
from libero_mjx.baselines.torch_names import in_our_layout, torch_name
from libero_mjx.baselines.trainer import Trainer
from libero_mjx.baselines.windows import PictureFiles, Windows
from libero_mjx.training import Demonstration, save_demonstrations

BAR, _ROUNDING = 1e-4, 1e-10
BOTH = ["agentview", "eye_in_hand"]
_CLASSES = {ours: theirs for theirs, ours in TORCH_POLICIES.items()}
_ALGORITHMS = {
    "sequential": "Sequential",
    "er": "ER",
    "agem": "AGEM",
    "ewc": "EWC",
    "packnet": "PackNet",
    "multitask": "Multitask",
}
# PackNet treats the LSTM and the tables apart, so it also runs with the other two networks.
_TRAINED = [(name, "bc_resnet_t") for name in _ALGORITHMS]
_TRAINED += [("packnet", "bc_resnet_rnn"), ("packnet", "bc_vit_t")]
# A task's windows fit in one batch, so that their order does not matter.
_TASKS, _DEMO_STEPS, _SIZE, _EPOCHS = 2, (1, 2), 32, 3
# In place of rollouts. The earliest best is neither the first nor the last.
_RATES = [0.0, 0.0, 1.0, 1.0]


def our_outputs(file: Path) -> np.ndarray:
    """For each made-up step: the means, the deviations and the normalised logits."""
    checkpoint = read_torch_checkpoint(file)
    architecture = checkpoint.architecture
    steps, memory, rows = made_up_steps(architecture.image_size), no_memory(architecture), []
    pictures = np.stack([steps[f"{camera}_rgb"] for camera in architecture.cameras], axis=1)
    embeddings = np.tile(made_up_embedding(0), (STEPS, 1))
    inputs = Inputs(pictures / 255, steps["joint_states"], steps["gripper_states"], embeddings)
    step = jax.jit(functools.partial(respond, architecture))
    for index in range(STEPS):
        memory, mixture = step(checkpoint.variables, memory, take(inputs, index))
        parts = mixture.means, mixture.deviations, jax.nn.log_softmax(mixture.logits)
        rows.append(np.concatenate([part.ravel() for part in parts]))
    return np.array(rows)


def networks(upstream: Upstream, scratch: Path) -> Iterator[Check]:
    for (name, title), cameras in itertools.product(POLICIES.items(), (BOTH, BOTH[:1])):
        file, title = scratch / "task0_model.pth", f"{title}, {' and '.join(cameras)}"
        theirs = upstream.ask(
            "act", policy_type=_CLASSES[name], cameras=cameras, size=128, file=str(file)
        )
        count, wanted = parameter_count(Architecture(name, tuple(cameras))), theirs["parameters"]
        yield Check(f"{title}: parameters", f"{count:,}", f"{wanted:,}", count == wanted)
        yield _within(f"{title}: outputs", abs(our_outputs(file) - theirs["outputs"]).max())


def inputs(upstream: Upstream, scratch: Path) -> Iterator[Check]:
    texts = sorted({lm.get_task_spec(name).instruction for name in lm.get_task_names()})
    # Upstream fails on a batch with a text of more than 25 tokens.
    theirs = [upstream.ask("embed", instructions=[text for text in texts if len(text) < 90])]
    theirs += [upstream.ask("embed", instructions=[text]) for text in texts if len(text) >= 90]
    ours = embed_instructions(sorted(texts, key=lambda text: len(text) >= 90))
    yield _within(f"Embeddings of {len(texts)} instructions", abs(ours - np.vstack(theirs)).max())

    rng, pictures, errors = np.random.default_rng(0), made_up_steps(16)["agentview_rgb"] / 255, []
    for order in itertools.permutations(range(4)):
        amounts = rng.uniform(-0.3, 0.3, 4)
        wanted = upstream.ask("jitter", order=order, amounts=amounts.tolist())
        errors.append(abs(jax.jit(jitter)(pictures, np.array(order), amounts) - np.array(wanted)))
    yield _within("Colour jitter, in all 24 orders", np.max(errors))


def algorithms(upstream: Upstream, scratch: Path) -> Iterator[Check]:
    files = [_made_up_demonstrations(scratch / f"{task}.hdf5", task) for task in range(_TASKS)]
    for algorithm, policy in _TRAINED:
        with tempfile.TemporaryDirectory(dir=scratch) as name:
            folder, rates = Path(name), _scripted_rates(algorithm)
            upstream.ask(
                "learn",
                policy_type=_CLASSES[policy],
                algorithm=_ALGORITHMS[algorithm],
                files=list(map(str, files)),
                size=_SIZE,
                folder=name,
                epochs=_EPOCHS,
                rates=rates,
            )
            title = f"{algorithm}, {POLICIES[policy]}"
            with jax.enable_x64(), mock.patch.object(er, "KEPT_WINDOWS", 2):  # as in the worker
                error = _largest_error_in_training(algorithm, folder, files, rates)
            yield _within(f"{title}: change of the weights", error)
            if algorithm == "packnet":
                yield _within(f"{title}: stored masks", _error_of_stored_masks(folder, len(rates)))


def _scripted_rates(algorithm: str) -> list[float]:
    if algorithm == "multitask":
        return [0.0] * _TASKS
    while_learning = _RATES * (2 if algorithm == "packnet" else 1)
    return [rate for task in range(_TASKS) for rate in while_learning + [0.0] * (task + 1)]


def _made_up_demonstrations(file: Path, task: int) -> Path:
    spec, steps = (
        lm.get_task_spec("pick_up_the_milk_and_place_it_in_the_basket"),
        made_up_steps(_SIZE),
    )
    demos, first = [], task * sum(_DEMO_STEPS)
    for count in _DEMO_STEPS:
        obs, first = take(steps, slice(first, first + count)), first + count
        # The tasks' actions pull opposite ways, so that A-GEM has something to project.
        actions = np.random.default_rng(first).uniform(0.5, 1, (count, 7)) * (-1) ** task
        demos.append(Demonstration(spec, actions.astype(np.float32), np.zeros((count, 1)), {}, obs))
    save_demonstrations(file, demos)
    return file


def _largest_error_in_training(
    algorithm: str, folder: Path, files: list[Path], rates: list[float]
) -> float:
    """At each evaluation, as a share of how far upstream's weights or statistics have moved."""
    start = read_torch_checkpoint(folder / "start.pth")
    architecture, errors = dataclasses.replace(start.architecture, dropout=0), list[float]()
    first = jax.tree.map(np.float64, start.variables)
    last = first

    def evaluate(params: PyTree, task: int, seed: int) -> Any:
        nonlocal last
        theirs = _as_ours(architecture, first, folder / f"{len(errors)}.npz")
        ours = network_for(params, task)
        errors.append(max(_share(ours[k], theirs[k], first[k], last[k]) for k in first))
        last = theirs
        return mock.Mock(records=[mock.Mock(success=bool(rates[len(errors) - 1]))])

    windows = []
    for task, file in enumerate(files):
        episodes = read_episodes(file, None, BOTH, made_up_embedding(task))
        episodes = [episode._replace(actions=episode.actions.astype(float)) for episode in episodes]
        windows.append(Windows.of(episodes, architecture.window, PictureFiles()))
    settings = Settings(
        algorithm=algorithm,
        epochs=_EPOCHS,
        eval_every=1,
        batch_size=_TASKS * sum(_DEMO_STEPS) if algorithm == "multitask" else sum(_DEMO_STEPS) + 1,
        image_augmentation=False,
    )
    trainer = Trainer(settings, architecture, windows, evaluate, TrainingFolder(folder), False)
    kept = trainer.algorithm.first_kept(first["params"])
    trainer.progress.learner = Learner(first["params"], first["statistics"], kept)
    trainer.algorithm.learn(trainer)
    return max(errors) if len(errors) == len(rates) else np.inf


def _share(ours: PyTree, theirs: PyTree, *earlier: PyTree) -> float:
    def distance(a: PyTree, b: PyTree) -> float:
        squares = jax.tree.map(lambda x, y: np.square(np.float64(x) - y).sum(), a, b)
        return sum(jax.tree.leaves(squares)) ** 0.5

    # From the evaluation before, which is one update away. Where nothing moved, the error itself.
    moves = (distance(theirs, each) for each in earlier)
    moved = min((move for move in moves if move > _ROUNDING), default=1)
    return distance(ours, theirs) / moved


def _as_ours(architecture: Architecture, like: PyTree, file: Path) -> PyTree:
    with np.load(file) as tensors:
        return jax.tree.map_with_path(
            lambda keys, _: in_our_layout(
                tensors[torch_name(architecture, ".".join(key.key for key in keys[1:]))]
            ),
            like,
        )


def _error_of_stored_masks(folder: Path, evaluations: int) -> float:
    """The last checkpoint, loaded here, beside what upstream makes of it for each task."""
    architecture, errors = read_torch_checkpoint(folder / "start.pth").architecture, []
    for task in range(_TASKS):
        ours = network_for(load_policy(folder).params, task)
        theirs = by_path(
            _as_ours(architecture, ours, folder / f"{evaluations - _TASKS + task}.npz")
        )
        errors += [abs(x - theirs[path]).max() for path, x in by_path(ours).items()]
    return float(max(errors))


def _within(name: str, error: float) -> Check:
    return Check(name, f"{error:.0e}", f"{BAR:.0e}", bool(error <= BAR))


def record(upstream: Upstream, scratch: Path, destination: Path) -> None:
    """What the tests compare with, since they have no PyTorch."""
    recorded = {}
    for name, kind in _CLASSES.items():
        file = scratch / "recorded.pth"
        recorded[name] = upstream.ask(
            "act", policy_type=kind, cameras=BOTH, size=32, file=str(file)
        )
        recorded[name]["outputs"] = np.round(recorded[name]["outputs"], 6).tolist()
    destination.write_text(json.dumps(recorded, separators=(",", ":")) + "\n")


def main() -> int:
    groups = {group.__name__: group for group in (networks, inputs, algorithms)}
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--lifelong", type=Path, required=True, help="see bench/upstream/install-lifelong")
    add("--only", nargs="+", choices=groups, default=list(groups))
    add("--record", type=Path, metavar="FILE", help="write tests/data/baselines.json anew instead")
    args = parser.parse_args()
    with (
        Upstream(args.lifelong, worker="lifelong_worker.py") as upstream,
        tempfile.TemporaryDirectory() as scratch,
    ):
        if args.record:
            record(upstream, Path(scratch), args.record)
            return 0
        checks = (check for name in args.only for check in groups[name](upstream, Path(scratch)))
        return int(not all(check.met for check in print_checks(checks)))


if __name__ == "__main__":
    sys.exit(main())
