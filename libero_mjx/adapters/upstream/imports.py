"""Makes `libero.libero` resolve to this package."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from libero_mjx.adapters.upstream.coverage import ImportNotCoveredError, not_covered
from libero_mjx.errors import UnavailableError

STAND_IN = Path(__file__).with_name("path")
FORK_VARIABLE = "LIBERO_MJX_FORK"
_ROOT = "libero.libero"
# For each of upstream's modules, ours whose `__all__` it holds.
_SOURCES = {
    _ROOT: ("paths",),
    f"{_ROOT}.utils": ("paths",),
    f"{_ROOT}.benchmark": ("benchmark", "paths"),
    f"{_ROOT}.benchmark.libero_suite_task_map": ("benchmark",),
    f"{_ROOT}.envs": ("envs", "vector"),
    f"{_ROOT}.envs.env_wrapper": ("envs",),
    f"{_ROOT}.envs.venv": ("vector",),
}


class _Redirect(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in _SOURCES:
            # As packages, so that importing a missing name from one comes back here.
            return ModuleSpec(name, self, origin=__package__, is_package=True)
        if name.startswith(f"{_ROOT}."):
            raise not_covered(name, ImportNotCoveredError)
        return None

    def exec_module(self, module: ModuleType) -> None:
        def missing(name: str) -> Any:
            raise not_covered(f"{module.__name__}.{name}")

        if module.__name__.endswith("task_map"):
            importlib.import_module(f"{__package__}.other_checkouts").refuse_other_benchmarks()
        for source_name in _SOURCES[module.__name__]:
            source = importlib.import_module(f"{__package__}.{source_name}")
            vars(module).update({name: getattr(source, name) for name in source.__all__})
        vars(module)["__getattr__"] = missing


_REDIRECT = _Redirect()


def install() -> None:
    """For this process, and those that `multiprocessing` starts from it."""
    if _REDIRECT in sys.meta_path:
        return
    if _ROOT in sys.modules:
        raise UnavailableError(
            "Upstream's libero.libero is already imported. "
            "Import libero_mjx.adapters.as_libero before it, or use `libero-mjx run`."
        )
    sys.meta_path.insert(0, _REDIRECT)
    sys.path.insert(0, str(STAND_IN))
