"""How large Warp's buffers must be."""

from typing import NamedTuple


class Buffers(NamedTuple):
    contacts: int
    mesh_pairs: int
    rows_per_env: int


def buffers_for(model, count, max_contacts):
    return Buffers(count * 400 + 400, count * 64 + 64, 1000)
