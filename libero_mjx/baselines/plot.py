"""A training run as a picture: its losses, its success rates as it learns, and their matrix."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from libero_mjx._util.files import replacing
from libero_mjx.baselines.results import TrainingResults

_MOST_LABELLED = 12


def plot(results: TrainingResults, title: str, path: Path) -> None:
    figure = Figure(figsize=(13 if results.curves else 9, 4), layout="constrained")
    figure.suptitle(title)
    panels = (_losses, _curves, _matrix) if results.curves else (_losses, _rates)
    for draw, axes in zip(panels, figure.subplots(1, len(panels)), strict=True):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        draw(axes, results)
    with replacing(path) as partial:
        figure.savefig(partial, format="png", dpi=110)


def _losses(axes: Axes, results: TrainingResults) -> None:
    for losses in results.losses:
        axes.plot(range(1, len(losses)), losses[1:], ".-")
    axes.set(xlabel="Epoch", ylabel="Negative log-likelihood", title="Loss on each task")


def _curves(axes: Axes, results: TrainingResults) -> None:
    count = len(results.curves)
    for task, curve in enumerate(results.curves):
        colour = f"C{task}"
        axes.plot(
            np.linspace(task, task + 1, len(curve)), curve, color=colour, label=f"Task {task}"
        )
        axes.plot(range(task + 1, count + 1), results.matrix[task:, task], "o:", color=colour)
    axes.set(xlabel="Tasks learnt", ylim=(-0.03, 1.03), title="Success while learning, and later")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    if count <= _MOST_LABELLED:
        axes.legend(fontsize="small", ncols=-(-count // 6))


def _matrix(axes: Axes, results: TrainingResults) -> None:
    axes.imshow(results.matrix, vmin=0, vmax=1, cmap="Blues")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="On task", ylabel="After task", title="Success, %")
    if len(results.matrix) <= _MOST_LABELLED:
        for row, column in np.argwhere(~np.isnan(results.matrix)).tolist():
            rate = results.matrix[row, column]
            colour = "white" if rate > 0.5 else "black"
            axes.text(column, row, f"{100 * rate:.0f}", ha="center", va="center", color=colour)


def _rates(axes: Axes, results: TrainingResults) -> None:
    axes.bar(range(len(results.task_names)), results.matrix[-1])
    axes.set(xlabel="Task", ylim=(0, 1), title="Success")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
