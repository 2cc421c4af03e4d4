"""What tells one policy from another, so that a run is never resumed with a different one."""

import dataclasses
from collections.abc import Iterable
from typing import Self


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """
    Attributes:
        parts: A digest of each function and value, by a path such as `policy.gain`.
        unchecked: The paths that cannot be read, or that change while the policy runs.
    """

    parts: dict[str, str] = dataclasses.field(default_factory=dict)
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

    def without(self, paths: Iterable[str]) -> Self:
        return dataclasses.replace(self, unchecked=tuple(sorted({*self.unchecked, *paths})))
