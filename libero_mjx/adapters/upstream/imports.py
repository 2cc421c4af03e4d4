"""Makes `libero.libero` resolve to the client that this package ships."""

import importlib
import sys
from pathlib import Path

from libero_mjx._util.files import shipped
from libero_mjx.errors import UnavailableError

CLIENT = shipped("client")
FORK_VARIABLE = "LIBERO_MJX_FORK"


def install() -> None:
    """For this process, and those that `multiprocessing` starts from it."""
    if imported := sys.modules.get("libero.libero"):
        if "libero.libero._host" in sys.modules:  # ours, perhaps from the client's own install
            return
        raise UnavailableError(
            f"Upstream's {imported.__name__} is already imported. "
            "Import libero_mjx.adapters.as_libero before it, or use `libero-mjx run`."
        )
    if str(CLIENT) not in sys.path:
        sys.path.insert(0, str(CLIENT))
    # Imported now, since a script may put a checkout of upstream before it on the path.
    package = importlib.import_module("libero")
    package.__path__ = list(dict.fromkeys([str(Path(CLIENT, "libero")), *package.__path__]))
