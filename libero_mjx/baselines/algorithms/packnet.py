"""PackNet (Mallya and Lazebnik, 2018): a task keeps a quarter of the free weights for good."""

from typing import TYPE_CHECKING, NamedTuple

import jax.numpy as jnp
import numpy as np

from libero_mjx._jax.tables import Column, PyTree
from libero_mjx.baselines.algorithms.sequential import Sequential
from libero_mjx.baselines.learning import Learner
from libero_mjx.baselines.owners import FREE, Owners, all_free, by_path, from_paths, only_where

if TYPE_CHECKING:
    from libero_mjx.baselines.trainer import Trainer

_PRUNED_SHARE = 0.75
# The biases and the norm layers. As upstream, the LSTM and BC-VIT-T's tables have no guard.
_NEVER_TRAINED = (".bias", ".scale")


class _Ownership(NamedTuple):
    owners: Owners
    learning: Column  # the owner whose weights are trained


class PackNet(Sequential):
    trains_norms = False

    def learn_task(self, trainer: "Trainer", task: int) -> None:
        trainer.change(task, "claim", lambda learner: claimed(learner, task))
        trainer.fit(task)
        trainer.change(task, "prune", pruned)
        trainer.fit_again(task)

    def first_kept(self, weights: PyTree) -> _Ownership:
        return _Ownership(all_free(weights), np.int16(FREE))

    def policy_params(self, learner: Learner, task: int) -> PyTree:
        return {"network": learner.variables, "owners": learner.kept.owners}

    def allowed(self, gradient: PyTree, learner: Learner) -> PyTree:
        owners, learning = learner.kept
        leaves = by_path(only_where(gradient, owners, lambda owner: owner == learning))
        held = {p: jnp.zeros_like(x) for p, x in leaves.items() if p.endswith(_NEVER_TRAINED)}
        return from_paths(leaves | held)


def claimed(learner: Learner, task: int) -> Learner:
    learning = np.int16(task + 1)
    owners = {path: np.where(x == FREE, learning, x) for path, x in learner.kept.owners.items()}
    return learner._replace(kept=_Ownership(owners, learning))


def pruned(learner: Learner) -> Learner:
    """Frees the smallest of the task's weights in each layer, and zeroes them."""
    weights, learning, owners = by_path(learner.weights), learner.kept.learning, {}
    for path, owner in learner.kept.owners.items():
        sizes, is_own = np.abs(weights[path]), np.equal(owner, learning)
        limit = np.sort(sizes[is_own])[round(_PRUNED_SHARE * is_own.sum()) - 1]
        owners[path] = np.where(is_own & (sizes <= limit), FREE, owner)
    kept = only_where(learner.weights, owners, lambda owner: owner != FREE)
    return learner._replace(weights=kept, kept=_Ownership(owners, learning))
