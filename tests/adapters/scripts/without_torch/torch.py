"""All that upstream's `benchmark` asks of PyTorch, which bench/upstream/install leaves out."""

import pickle
import zipfile


class Tensor:
    """SciPy looks for this once a module named torch is loaded."""


def load(path, **_):
    with zipfile.ZipFile(path) as archive:
        (member,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        return pickle.loads(archive.read(member))
