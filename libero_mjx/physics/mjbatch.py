"""MuJoCo's threaded batch API (mjbatch.h), through ctypes.

`mujoco.batch.Batch` wraps the same calls, but cannot put a sleep state back. Without that, every
object would have to fall asleep again in each control step, or `step` would not be pure.
"""

import ctypes
import functools
import weakref
from ctypes import c_bool, c_char_p, c_int, c_void_p
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

_Visitor = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_int, c_void_p)


class _Config(ctypes.Structure):
    _fields_ = (("nthread", c_int), ("persistent", c_bool))


@functools.cache
def _library() -> ctypes.CDLL:
    folder = Path(mujoco.__file__).parent
    library = ctypes.CDLL(
        str(next(iter([*folder.glob("libmujoco.*"), *folder.glob("mujoco.dll")])))
    )
    for name, result, arguments in (
        ("mjb_makeBatch", c_void_p, (c_int, c_void_p, c_char_p, c_int)),
        ("mjb_deleteBatch", None, ()),
        ("mjb_nstate", c_int, ()),
        ("mjb_state", c_void_p, ()),
        ("mjb_stateComponent", c_void_p, (c_int, c_void_p)),
        ("mjb_warning", c_void_p, ()),
        ("mjb_status", c_void_p, ()),
        ("mjb_expand", c_void_p, (c_char_p, c_void_p, c_void_p)),
        ("mjb_reset", c_int, (c_void_p, c_int, c_void_p, c_int)),
        ("mjb_forward", c_int, (c_void_p, c_int, c_int)),
        ("mjb_step", c_int, (c_void_p, c_int, c_int, c_int)),
        ("mjb_apply", c_int, (c_void_p, c_int, c_void_p, c_void_p, c_int)),
    ):
        function = getattr(library, name)
        function.restype, function.argtypes = result, (c_void_p, *arguments)
    return library


def _view(address: int, dtype: Any, *shape: int) -> np.ndarray:
    size = np.dtype(dtype).itemsize * int(np.prod(shape))
    return np.frombuffer((ctypes.c_byte * size).from_address(address), dtype).reshape(shape)


class Batch:
    """`size` simulations of one model, each with an mjData of its own.

    The arrays are live views that must not outlive the batch. Calls run on the first `count`.
    """

    def __init__(self, model: mujoco.MjModel, size: int, threads: int) -> None:
        self._lib = lib = _library()
        self.size = size
        error = ctypes.create_string_buffer(500)
        config = ctypes.byref(_Config(threads, True))
        self._batch = batch = lib.mjb_makeBatch(model._address, size, config, error, len(error))
        if not batch:
            raise MemoryError(f"MuJoCo cannot make {size} simulations: {error.value.decode()}")
        # At exit, a computation that JAX has not finished may still be stepping it.
        weakref.finalize(self, lib.mjb_deleteBatch, batch).atexit = False

        self._ids = np.arange(size, dtype=np.intc)
        self._ids_address = self._ids.ctypes.data
        self._rows = _view(lib.mjb_state(batch), np.float64, size, lib.mjb_nstate(batch))
        self.qpos = self._component(mujoco.mjtState.mjSTATE_QPOS)
        self.qvel = self._component(mujoco.mjtState.mjSTATE_QVEL)
        self.warm_start = self._component(mujoco.mjtState.mjSTATE_WARMSTART)
        self.ctrl = self._component(mujoco.mjtState.mjSTATE_CTRL)
        self.status = _view(lib.mjb_status(batch), np.intc, size)
        kinds = int(mujoco.mjtWarning.mjNWARNING)
        self.warning_counts = _view(lib.mjb_warning(batch), np.intc, size, kinds, 2)[..., 1]
        self.tree_asleep = self._tree_asleep(model)

    def expand(self, field: str, dtype: Any) -> np.ndarray:
        """Gives a model field one value for each simulation."""
        width = c_int()
        address = self._lib.mjb_expand(self._batch, field.encode(), ctypes.byref(width), None)
        return _view(address, dtype, self.size, width.value)

    def reset(self, count: int) -> None:
        self._lib.mjb_reset(self._batch, self._ids_address, count, None, 0)

    def forward(self, count: int, stage: mujoco.mjtStage) -> None:
        self._lib.mjb_forward(self._batch, self._ids_address, count, int(stage))

    def step(self, count: int) -> int:
        """Returns how many simulations raised an error."""
        return self._lib.mjb_step(self._batch, self._ids_address, count, 1, 0)

    def update_sleep(self, count: int) -> None:
        """Makes the engine take in what was written to `tree_asleep`."""
        self._apply(count, self._lib.mj_updateSleep)

    def _apply(self, count: int, function: Any) -> None:
        pointer = ctypes.cast(function, c_void_p)
        self._lib.mjb_apply(self._batch, self._ids_address, count, pointer, None, 0)

    def _component(self, component: mujoco.mjtState) -> np.ndarray:
        width = c_int()
        address = self._lib.mjb_stateComponent(self._batch, int(component), ctypes.byref(width))
        start = (address - self._rows.ctypes.data) // self._rows.itemsize
        return self._rows[:, start : start + width.value]

    def _tree_asleep(self, model: mujoco.MjModel) -> list[np.ndarray]:
        addresses = [0] * self.size
        self._apply(self.size, _Visitor(lambda _m, data, sim, _: addresses.__setitem__(sim, data)))
        # Every mjData has one layout, so a known one shows where the field's pointer lies.
        known = mujoco.MjData(model)
        slot = 0
        while c_void_p.from_address(known._address + slot).value != known.tree_asleep.ctypes.data:
            slot += ctypes.sizeof(c_void_p)
        pointers = (c_void_p.from_address(address + slot).value or 0 for address in addresses)
        return [_view(pointer, np.intc, model.ntree) for pointer in pointers]
