"""Draws distinct variants of tasks by the rules, and keeps those that come to rest."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from libero_mjx import catalog
from libero_mjx._jax.batching import ENVS_PER_CORE, in_batches
from libero_mjx._jax.devices import on_host
from libero_mjx._util.progress import progress_bar
from libero_mjx.bddl.parser import parse_task
from libero_mjx.bddl.printer import format_task
from libero_mjx.bddl.spec import TaskSpec
from libero_mjx.env.suite import make_suite
from libero_mjx.errors import BddlError, MissingFileError, unknown, whole_number
from libero_mjx.protocols import HOLD
from libero_mjx.scene.categories import CATEGORIES
from libero_mjx.scene.objects import registered
from libero_mjx.scene.rotations import length
from libero_mjx.starts.placements import placing_facts
from libero_mjx.state import State
from libero_mjx.studies.boss.rules import POOLS, Changer, Pool
from libero_mjx.studies.boss.suites import Variants, skill_specs

_MOST_DRAWS = 10_000
_CHECKED_AT_ONCE, _STARTS_CHECKED = 512, 3
_STEPS_TO_SETTLE, _STEPS_AT_REST = 25, 5
_MOST_SLIDE, _MOST_FALL, _MOST_CREEP = 0.05, 0.25, 0.005  # metres


def generate_variants(
    tasks: catalog.Task | Iterable[catalog.Task] | None = None,
    *,
    changes: int = 1,
    count: int = 50,
    objects: str = "stock",
    seed: int = 10001,
    progress: bool = False,
) -> Variants:
    """Gives, by each task's name, up to `count` variants with its goal, named `<task>_<n>`.

    A task's variants do not depend on the other tasks, and a larger `count` only adds to them.

    Args:
        tasks: The default is BOSS's 44 skills.
        changes: How many rules are applied in turn.
        objects: What may be added: `"stock"`, or `"boss"`, whose five own must be registered.
    """
    specs, pool, count = skill_specs(tasks), _pool(objects), whole_number("count", count)
    whole_number("changes", changes, most=10)
    whole_number("seed", seed, least=0)
    sources = {spec.name: _drawn(spec, changes, pool, seed) for spec in specs}
    kept: Variants = {name: [] for name in sources}
    with progress_bar("Variants", count * len(specs), progress) as advance:
        # Some to spare, since each round compiles a program.
        while drawn := [
            (name, variant)
            for name, source in sources.items()
            if (missing := count - len(kept[name]))
            for variant in itertools.islice(source, missing + 2)
        ]:
            for first in range(0, len(drawn), _CHECKED_AT_ONCE):
                part = drawn[first : first + _CHECKED_AT_ONCE]
                for name, variant in itertools.compress(part, settles([v for _, v in part])):
                    if len(kept[name]) < count:
                        numbered = f"{name}_{len(kept[name])}"
                        kept[name].append(dataclasses.replace(variant, name=numbered))
                        advance(1)
    return kept


@on_host()
def settles(specs: Sequence[TaskSpec]) -> np.ndarray:
    """Whether, in a few sampled starts of each, all objects come to rest with the goal unmet."""
    suite = make_suite(specs, on_host=True, protocol="raw", starts="sampled")

    def is_sound(task_id: jax.Array, start: jax.Array, is_real: jax.Array) -> jax.Array:
        def step(state: State, _: None) -> tuple[State, tuple[jax.Array, jax.Array]]:
            state = suite.simulator.step(state, jnp.array(HOLD), is_due=is_real)
            return state, (state.obs["object_pos"], state.success | state.fault)

        first = suite.sample_start(jax.random.fold_in(jax.random.key(0), start), task_id)
        _, (track, is_spoilt) = jax.lax.scan(step, first, length=_STEPS_TO_SETTLE + _STEPS_AT_REST)
        slide = length((track[-1] - first.obs["object_pos"])[:, :2]).max(initial=0)
        fall = (first.obs["object_pos"] - track[-1])[:, 2].max(initial=0)
        creep = length(track[-1] - track[_STEPS_TO_SETTLE - 1]).max(initial=0)
        return (
            ~is_spoilt.any() & (slide < _MOST_SLIDE) & (fall < _MOST_FALL) & (creep < _MOST_CREEP)
        )

    check, passed = jax.jit(jax.vmap(is_sound)), np.ones(len(specs), bool)
    for start in range(_STARTS_CHECKED):
        left = np.flatnonzero(passed)
        passed[left] = list(in_batches(check, ENVS_PER_CORE, left, np.full_like(left, start)))
    return passed


def _pool(name: str) -> Pool:
    if name not in POOLS:
        raise unknown("set of objects", name, POOLS)
    known = {*CATEGORIES, *registered()}
    if missing := [
        category for group in POOLS[name] for category in group if category not in known
    ]:
        raise MissingFileError(f"Register the objects {', '.join(missing)}, or use the stock ones.")
    return POOLS[name]


def _drawn(spec: TaskSpec, changes: int, pool: Pool, seed: int) -> Iterator[TaskSpec]:
    change = Changer(pool, np.random.default_rng([seed, *spec.name.encode(errors="replace")]))
    original = _facts(spec)
    seen, variant = {original}, spec
    for _ in range(_MOST_DRAWS):
        try:
            if (changed := change(variant)) is None:
                continue
            placing_facts(changed)
        except BddlError:  # say, an object was moved onto what it carries
            continue
        variant = changed
        # By the facts, since a change that undoes or replaces an earlier one does not count.
        if len(_facts(variant) - original) == changes:
            if _facts(variant) not in seen:
                seen.add(_facts(variant))
                yield parse_task(
                    format_task(variant), spec.name, source=f"a variant of {spec.name}"
                )
            variant = spec


def _facts(spec: TaskSpec) -> frozenset[str]:
    return frozenset(fact.key.lower() for fact in spec.initial_state)
