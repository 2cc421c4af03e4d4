"""Upstream's predicates, as functions of the entries of `env.env.object_states_dict`."""

from __future__ import annotations

from typing import Callable

from libero.libero.envs.object_states import BaseObjectState


def _predicate(relation: str) -> Callable[..., bool]:
    def holds(*states: BaseObjectState) -> bool:
        names = [state.object_name for state in states]
        own = states[0].env._simulation
        return own.task.remote.holds(own.snapshot.state, relation, names)

    return holds


VALIDATE_PREDICATE_FN_DICT: dict[str, Callable[..., bool]] = {
    "true": lambda *_: True,
    "false": lambda *_: False,
    **{x: _predicate(x) for x in ("in", "on", "up", "open", "close", "turnon", "turnoff")},
}


def get_predicate_fn_dict() -> dict[str, Callable[..., bool]]:
    return VALIDATE_PREDICATE_FN_DICT


def get_predicate_fn(predicate_fn_name: str) -> Callable[..., bool]:
    return VALIDATE_PREDICATE_FN_DICT[predicate_fn_name.lower()]


def eval_predicate_fn(predicate_fn_name: str, *args: BaseObjectState) -> bool:
    return get_predicate_fn(predicate_fn_name)(*args)
