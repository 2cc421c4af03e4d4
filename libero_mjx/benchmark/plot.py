"""Throughput against batch size, as a picture."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from matplotlib.figure import Figure

from libero_mjx._util.files import writing
from libero_mjx.benchmark.measure import Measurement


def plot(measurements: Iterable[Measurement], title: str, path: Path) -> None:
    curves: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    for measured in measurements:
        curves[measured.task][measured.workload][measured.num_envs] = measured.steps_per_second
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for colour, (task, by_workload) in enumerate(curves.items()):
        for workload, points in by_workload.items():
            style = "o-" if workload == "episode" else "o--"
            axes.plot(
                *zip(*sorted(points.items()), strict=True),
                style,
                color=f"C{colour}",
                label=f"{task}, {workload}",
            )
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set(xlabel="Envs", ylabel="Control steps a second", title=title, ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small", ncols=2)
    with writing(path):
        figure.savefig(path, dpi=110)
