"""What the simulator's process must know of the script's, to find the files that it would find."""

from __future__ import annotations

import os
import sys
from pathlib import Path

CHECKOUTS_VARIABLE = "LIBERO_MJX_CHECKOUTS"
OWN_ROOT = Path(__file__).resolve().parent


def surroundings() -> tuple[str, dict[str, str]]:
    """The working folder, and the variables that name files. A script can change both late."""
    variables = {name: os.environ[name] for name in os.environ if name.startswith("LIBERO_")}
    roots = [variables.get(CHECKOUTS_VARIABLE), *map(str, _installed_roots())]
    variables[CHECKOUTS_VARIABLE] = os.pathsep.join(filter(None, roots))
    return str(Path.cwd()), variables


def _installed_roots() -> list[Path]:
    """Each `libero/libero` that the script would import if this one were not here."""
    packages = [Path(entry, "libero") for entry in sys.path]
    for finder in sys.meta_path:  # those of editable installs
        if spec := hasattr(finder, "find_spec") and finder.find_spec("libero", None):
            packages += map(Path, spec.submodule_search_locations or ())
    roots = ((package / "libero").absolute() for package in packages)
    return [root for root in roots if os.access(root, os.R_OK)]
