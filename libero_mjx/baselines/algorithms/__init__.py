"""One file for each algorithm. Each changes a part of `Sequential`."""

from libero_mjx.baselines.algorithms.agem import AveragedGem
from libero_mjx.baselines.algorithms.er import ExperienceReplay
from libero_mjx.baselines.algorithms.ewc import ElasticWeightConsolidation
from libero_mjx.baselines.algorithms.multitask import Multitask
from libero_mjx.baselines.algorithms.packnet import PackNet
from libero_mjx.baselines.algorithms.sequential import Sequential
from libero_mjx.baselines.algorithms.skills import Skills

BY_NAME: dict[str, type[Sequential]] = {
    "sequential": Sequential,
    "er": ExperienceReplay,
    "agem": AveragedGem,
    "ewc": ElasticWeightConsolidation,
    "packnet": PackNet,
    "multitask": Multitask,
    "skills": Skills,
}
