import io
import random
import zipfile

import numpy as np
import pytest

from libero_mjx._util.archives import MAX_ARRAYS, npz_bytes, read_npz
from libero_mjx.errors import InvalidValueError


def test_size_is_judged_before_unpacking_and_only_of_what_is_wanted(tmp_path):
    (tmp_path / "a").write_bytes(npz_bytes({"small": np.ones(3), "big": np.zeros(1 << 18)}))
    assert list(read_npz(tmp_path / "a", ["small"], max_bytes=1 << 20)) == ["small"]
    with pytest.raises(InvalidValueError, match="limit of 1 MB"):
        read_npz(tmp_path / "a", max_bytes=1 << 20)


def test_too_many_arrays_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        for index in range(MAX_ARRAYS + 1):
            archive.writestr(f"{index}.npy", b"")
    with pytest.raises(InvalidValueError, match=f"limit of {MAX_ARRAYS} arrays"):
        read_npz(tmp_path / "a")


def test_a_header_cannot_claim_more_than_the_file_holds(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "<f8", "fortran_order": False, "shape": (10**7, 10**7)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(tmp_path / "a", "w") as archive:
        archive.writestr("actions.npy", header.getvalue())
    with pytest.raises(InvalidValueError, match=r"'actions' .* too short for its shape"):
        read_npz(tmp_path / "a")


def test_a_damaged_archive_is_refused_or_read_right(tmp_path):
    rng, arrays = random.Random(0), {"a": np.arange(9.0), "b": np.array(["x", "y"])}
    whole, refused = npz_bytes(arrays), 0
    for _ in range(1000):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.randrange(256)
        (tmp_path / "a").write_bytes(damaged[: rng.choice([None, None, rng.randrange(len(whole))])])
        try:
            read = read_npz(tmp_path / "a")
        except InvalidValueError:
            refused += 1
        else:
            assert all(np.array_equal(array, arrays[key]) for key, array in read.items())
    assert 500 < refused < 1000
