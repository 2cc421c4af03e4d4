"""Training state on disk, with orbax. `evaluate` reads the parameters from the same folder."""

from pathlib import Path
from typing import Any

import jax
import numpy as np

from libero_mjx.errors import InvalidValueError, MissingFileError, require_extra, whole_number
from libero_mjx.files import read_versioned_json, write_json
from libero_mjx.state import State, upgraded

FORMAT_VERSION = 1
_MARKER = "checkpoints.json"


def save_checkpoint(folder: str | Path, step: int, params: Any, rest: Any = None) -> None:
    """Writes `<folder>/<step>`, whole or not at all.

    Args:
        params: The policy's. `load_params` gives it back as nested dicts and lists.
        rest: Any other pytree that resuming needs: the optimiser's state, keys, env states.
    """
    root = Path(folder).expanduser().resolve()
    path = root / str(whole_number("step", step, least=0, most=2**62))
    if path.exists():
        raise InvalidValueError(f"There is already a checkpoint {path}.")
    write_json(root / _MARKER, {"format_version": FORMAT_VERSION})
    # By path in the tree, so that no class of ours or of a library's is part of the format.
    leaves = {
        jax.tree_util.keystr(key): plain_array(x) for key, x in jax.tree.leaves_with_path(rest)
    }
    content = {
        "params": jax.device_get(params),
        "rest": {k: v for k, v in leaves.items() if v.size},
    }
    with _orbax().StandardCheckpointer() as checkpointer:
        checkpointer.save(path, content)


def load_checkpoint(folder: str | Path, params: Any, rest: Any = None) -> tuple[int, Any, Any]:
    """The latest `(step, params, rest)`, shaped as those given; or step 0 and those, if none is."""
    if (path := _named_or_latest(folder)) is None:
        return 0, params, rest
    stored = _read(path)
    for key, node in jax.tree.leaves_with_path(rest, is_leaf=lambda x: isinstance(x, State)):
        if isinstance(node, State):
            stored["rest"] |= _upgraded_state(stored["rest"], f"{jax.tree_util.keystr(key)}.")

    def restore(key: Any, like: Any) -> Any:
        name, expected = jax.tree_util.keystr(key), plain_array(like)
        value: Any = stored["rest"].get(name) if expected.size else expected
        if value is None or value.shape != expected.shape:
            raise InvalidValueError(f"{path} has no {name} of shape {expected.shape}.")
        if _is_key(like):
            return jax.random.wrap_key_data(value, impl=jax.random.key_impl(like))
        return value

    # By path, since orbax gives back plain dicts, whose order is not that of a class's fields.
    found, wanted = _by_path(stored["params"]), _by_path(params)
    if jax.tree.map(np.shape, found) != jax.tree.map(np.shape, wanted):
        raise InvalidValueError(f"{path} holds the parameters of another network.")
    params = jax.tree.unflatten(jax.tree.structure(params), [found[name] for name in wanted])
    return int(path.name), params, jax.tree.map_with_path(restore, rest)


def load_params(path: str | Path) -> Any:
    """Those of `<folder>/<step>`, or of the latest step in `<folder>`."""
    found = _named_or_latest(path)
    if found is None:
        raise MissingFileError(f"There is no checkpoint in {path}.")
    return _read(found)["params"]


def _upgraded_state(leaves: dict[str, Any], prefix: str) -> dict[str, Any]:
    own = {name.removeprefix(prefix): x for name, x in leaves.items() if name.startswith(prefix)}
    return {prefix + name: x for name, x in upgraded(own).items()}


def _orbax() -> Any:
    return require_extra("orbax.checkpoint", "train")


def _by_path(tree: Any) -> dict[str, Any]:
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(key, simple=True, separator="/"): x for key, x in leaves}


def _named_or_latest(path: str | Path) -> Path | None:
    folder = Path(path).expanduser()
    if folder.name.isdecimal() and folder.is_dir() and (folder.parent / _MARKER).is_file():
        return folder
    steps = [path for path in folder.glob("*") if path.name.isdecimal() and path.is_dir()]
    return max(steps, key=lambda path: int(path.name), default=None)


def _read(path: Path) -> dict[str, Any]:
    read_versioned_json(path.parent / _MARKER, FORMAT_VERSION)
    checkpointer = _orbax().PyTreeCheckpointer()
    try:
        return checkpointer.restore(path.resolve())
    except Exception as error:  # orbax and its storage layer raise many kinds
        raise InvalidValueError(f"The checkpoint {path} cannot be read: {error}") from None


def _is_key(value: Any) -> bool:
    return isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)


def plain_array(value: Any) -> np.ndarray:
    """A random key becomes its data."""
    return np.asarray(jax.random.key_data(value) if _is_key(value) else value)
