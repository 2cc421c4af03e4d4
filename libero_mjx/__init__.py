"""The LIBERO benchmark on JAX and MJX. The names here are the public ones; the rest is private."""

import importlib
from typing import TYPE_CHECKING, Any

from libero_mjx import forks  # noqa: F401  (it must be loaded before a fork)
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.catalog import get_suite_names, get_suite_task_names, get_task_names, get_task_spec
from libero_mjx.errors import LiberoError
from libero_mjx.faults import Fault

if TYPE_CHECKING:
    from libero_mjx.env import Env, make
    from libero_mjx.evaluation.combine import compare_results, merge_results
    from libero_mjx.evaluation.folder import load_results
    from libero_mjx.evaluation.lifelong import evaluate_lifelong
    from libero_mjx.evaluation.results import Results
    from libero_mjx.evaluation.splits import benchmark_splits
    from libero_mjx.evaluation.sweep import evaluate
    from libero_mjx.goals.check import compile_goal
    from libero_mjx.policies.expert import expert
    from libero_mjx.policies.groot import Gr00tPolicy
    from libero_mjx.policies.openpi import OpenPiPolicy
    from libero_mjx.policies.policy import Policy
    from libero_mjx.render.camera import Camera
    from libero_mjx.scene.objects import register_objects
    from libero_mjx.snapshots import load_snapshot, save_snapshot
    from libero_mjx.starts.bundle import load_state_bundle
    from libero_mjx.state import State
    from libero_mjx.studies.boss.augmentation import augment_demonstrations
    from libero_mjx.studies.boss.chains import evaluate_chains
    from libero_mjx.studies.boss.skills import evaluate_boss
    from libero_mjx.studies.boss.variants import generate_variants
    from libero_mjx.studies.counterfactual.branching import branch
    from libero_mjx.studies.counterfactual.runner import run_counterfactual
    from libero_mjx.studies.events.draws import draw_event
    from libero_mjx.studies.events.event import Event
    from libero_mjx.studies.events.generator import generate_event_manifest
    from libero_mjx.studies.events.restoration import denoise_and_inpaint
    from libero_mjx.studies.events.study import evaluate_events
    from libero_mjx.suite import Suite, make_suite

__version__ = "0.2.0"
__all__ = [
    "Camera",
    "Env",
    "Event",
    "Fault",
    "Gr00tPolicy",
    "LiberoError",
    "OpenPiPolicy",
    "Policy",
    "Results",
    "State",
    "Suite",
    "TaskSpec",
    "augment_demonstrations",
    "benchmark_splits",
    "branch",
    "compare_results",
    "compile_goal",
    "denoise_and_inpaint",
    "draw_event",
    "evaluate",
    "evaluate_boss",
    "evaluate_chains",
    "evaluate_events",
    "evaluate_lifelong",
    "expert",
    "generate_event_manifest",
    "generate_variants",
    "get_suite_names",
    "get_suite_task_names",
    "get_task_names",
    "get_task_spec",
    "load_results",
    "load_snapshot",
    "load_state_bundle",
    "make",
    "make_suite",
    "merge_results",
    "register_objects",
    "run_counterfactual",
    "save_snapshot",
]

# Loaded on first use, so that listing tasks imports neither JAX nor MuJoCo.
_MODULE_OF = {
    "Camera": "render.camera",
    "Env": "env",
    "Event": "studies.events.event",
    "Gr00tPolicy": "policies.groot",
    "OpenPiPolicy": "policies.openpi",
    "Policy": "policies.policy",
    "Results": "evaluation.results",
    "State": "state",
    "Suite": "suite",
    "augment_demonstrations": "studies.boss.augmentation",
    "benchmark_splits": "evaluation.splits",
    "branch": "studies.counterfactual.branching",
    "compare_results": "evaluation.combine",
    "compile_goal": "goals.check",
    "denoise_and_inpaint": "studies.events.restoration",
    "draw_event": "studies.events.draws",
    "evaluate": "evaluation.sweep",
    "evaluate_boss": "studies.boss.skills",
    "evaluate_chains": "studies.boss.chains",
    "evaluate_events": "studies.events.study",
    "evaluate_lifelong": "evaluation.lifelong",
    "expert": "policies.expert",
    "generate_event_manifest": "studies.events.generator",
    "generate_variants": "studies.boss.variants",
    "load_results": "evaluation.folder",
    "load_snapshot": "snapshots",
    "load_state_bundle": "starts.bundle",
    "make": "env",
    "make_suite": "suite",
    "merge_results": "evaluation.combine",
    "register_objects": "scene.objects",
    "run_counterfactual": "studies.counterfactual.runner",
    "save_snapshot": "snapshots",
}


def __getattr__(name: str) -> Any:
    if name == "training":
        return importlib.import_module(f"{__name__}.training")
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
