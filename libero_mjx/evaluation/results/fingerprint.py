"""What tells one policy from another, so that a run is never resumed with a different one."""

import dataclasses
from collections.abc import Iterable
from typing import Self


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """
    Attributes:
        parts: A digest of each function and value, by a path such as `policy.gain`.
        unused: The same for attributes that no code was seen to read, such as a start time.
        unchecked: The paths that cannot be read, or that change while the policy runs.
    """

    parts: dict[str, str] = dataclasses.field(default_factory=dict)
    unused: dict[str, str] = dataclasses.field(default_factory=dict)
    unchecked: tuple[str, ...] = ()

    def differences(self, other: Self) -> list[str]:
        skipped = (*self.unchecked, *other.unchecked)
        inside = tuple(f"{path}." for path in skipped)
        return [
            path
            for path in self.parts | other.parts
            if self.parts.get(path) != other.parts.get(path)
            and path not in skipped
            and not path.startswith(inside)
        ]

    def doubts(self, other: Self) -> list[str]:
        """What could make the two act differently, although `differences` does not name it."""
        unused = {
            p for p in self.unused | other.unused if self.unused.get(p) != other.unused.get(p)
        }
        return sorted({*unused, *self.unchecked, *other.unchecked})

    def without(self, paths: Iterable[str]) -> Self:
        return dataclasses.replace(self, unchecked=tuple(sorted({*self.unchecked, *paths})))
