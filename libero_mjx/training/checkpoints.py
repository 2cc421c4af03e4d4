"""Training state on disk, with orbax. `evaluate` reads the parameters from the same folder."""

import reprlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from libero_mjx._util.files import read_versioned_json, write_json, writing
from libero_mjx.errors import (
    InvalidTypeError,
    InvalidValueError,
    MissingFileError,
    require_extra,
    whole_number,
)
from libero_mjx.state import State, upgraded
from libero_mjx.variation import Variation

FORMAT_VERSION = 1
_MARKER = "checkpoints.json"


def save_checkpoint(folder: str | Path, step: int, params: Any, rest: Any = None) -> None:
    """Writes `<folder>/<step>`, whole or not at all.

    Args:
        params: The policy's. `load_params` gives it back as nested dicts and lists.
        rest: Any other pytree that resuming needs: the optimiser's state, keys, env states,
            numbers and text.
    """
    root = Path(folder).expanduser().resolve()
    path = root / str(whole_number("step", step, least=0, most=2**62))
    if path.exists():
        raise InvalidValueError(f"There is already a checkpoint {path}.")
    for key, leaf in jax.tree.leaves_with_path(params):
        _checked_array(f"params{jax.tree_util.keystr(key)}", leaf)
    # By path in the tree, so that no class of ours or of a library's is part of the format.
    leaves = {}
    for key, leaf in jax.tree.leaves_with_path(rest):
        name = jax.tree_util.keystr(key)
        leaves[name] = (
            _encoded(leaf) if isinstance(leaf, str) else _checked_array(f"rest{name}", leaf)
        )
    content = {
        "params": jax.device_get(params),
        "rest": {k: v for k, v in leaves.items() if v.size},
    }
    write_json(root / _MARKER, {"format_version": FORMAT_VERSION})
    with writing(path), _orbax().StandardCheckpointer() as checkpointer:
        checkpointer.save(path, content)


def load_checkpoint(folder: str | Path, params: Any, rest: Any = None) -> tuple[int, Any, Any]:
    """Gives the latest `(step, params, rest)`. If there is none, it gives step 0 and those given.

    Each leaf comes back as the kind that is given in its place: a JAX array, on the same devices,
    a NumPy array, a number or text.
    """
    if (path := _named_or_latest(folder)) is None:
        return 0, params, rest
    stored = _read(path)
    for key, node in jax.tree.leaves_with_path(rest, is_leaf=lambda x: isinstance(x, State)):
        if isinstance(node, State):
            stored["rest"] |= _upgraded_state(stored["rest"], f"{jax.tree_util.keystr(key)}.", node)

    def restore(key: Any, like: Any) -> Any:
        name = jax.tree_util.keystr(key)
        value = stored["rest"].get(name)
        if isinstance(like, str):
            if value is None or value.dtype != np.uint8 or value.ndim != 1 or value[-1]:
                raise InvalidValueError(f"{path} has no text rest{name}.")
            return value[:-1].tobytes().decode(errors="surrogatepass")
        expected = _checked_array(f"rest{name}", like)
        value = value if expected.size else expected
        if value is None or value.shape != expected.shape:
            raise InvalidValueError(f"{path} has no rest{name} of shape {expected.shape}.")
        return _of_kind(like, value)

    # By path, since orbax gives back plain dicts, whose order is not that of a class's fields.
    found, wanted = _by_path(stored["params"]), _by_path(params)
    if jax.tree.map(np.shape, found) != jax.tree.map(np.shape, wanted):
        raise InvalidValueError(f"{path} holds the parameters of another network.")
    leaves = [_of_kind(like, found[name]) for name, like in wanted.items()]
    params = jax.tree.unflatten(jax.tree.structure(params), leaves)
    return int(path.name), params, jax.tree.map_with_path(restore, rest)


def load_params(path: str | Path) -> Any:
    """Reads the parameters in `<folder>/<step>`, or those of the latest step in `<folder>`."""
    found = _named_or_latest(path)
    if found is None:
        raise MissingFileError(f"There is no checkpoint in {path}.")
    return _read(found)["params"]


def _checked_array(name: str, leaf: Any) -> np.ndarray:
    array = plain_array(leaf)
    if array.dtype.kind in "OSU":
        raise InvalidTypeError(
            f"A checkpoint holds arrays and 64-bit numbers, and in `rest` also text. "
            f"{name} is {reprlib.repr(leaf)}."
        )
    return array


def _encoded(text: str) -> np.ndarray:
    """With a closing zero, since orbax stores no empty array."""
    return np.frombuffer(text.encode(errors="surrogatepass") + b"\0", np.uint8)


def _of_kind(like: Any, value: Any) -> Any:
    if _is_key(like) and not _is_key(value):
        value = jax.random.wrap_key_data(value, impl=jax.random.key_impl(like))
    if isinstance(like, jax.Array):
        return jax.device_put(value, like.sharding if like.committed else None)
    if isinstance(like, np.ndarray):
        return np.asarray(value)
    if isinstance(like, np.generic):
        return np.asarray(value)[()]
    return np.asarray(value).item() if isinstance(like, int | float) else value


def _upgraded_state(leaves: dict[str, Any], prefix: str, like: State) -> dict[str, Any]:
    own = {name.removeprefix(prefix): x for name, x in leaves.items() if name.startswith(prefix)}
    if "joint_torques" in own or np.shape(own.get("fault", ())) != np.shape(like.fault):
        return {}
    # Only their shapes are read, and an empty array is not stored.
    own |= {"obs": like.obs, "fixture_poses": like.fixture_poses}
    if "variation.values" in own:
        own["variation"] = Variation(own["variation.values"])
    fields = upgraded(own)
    added = {name: fields.get(name) for name in ("fault_cause", "joint_torques")}
    added["variation.values"] = fields["variation"].values
    return {prefix + name: x for name, x in added.items()}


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
