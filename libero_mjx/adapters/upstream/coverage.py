"""The errors for the parts of upstream's API that have no counterpart here."""

from typing import Any, ClassVar

from libero_mjx.errors import LiberoError


class NotCoveredError(LiberoError, NotImplementedError, AttributeError):
    """Also an AttributeError, so that `hasattr` answers as it should."""


class ImportNotCoveredError(LiberoError, ImportError):
    """Not a ModuleNotFoundError, whose text `from package import name` would replace."""


def not_covered(what: str, kind: type[LiberoError] = NotCoveredError) -> LiberoError:
    return kind(
        f"{what} is not covered by libero_mjx's stand-in for LIBERO. "
        "docs/migration.md lists what is."
    )


class Partial:
    """Stands in for one of upstream's objects, with only some of its attributes."""

    _known_as: ClassVar[str]

    def __getattr__(self, name: str) -> Any:
        raise not_covered(f"{self._known_as}.{name}")


class Sealed(Partial):
    """Refuses a setting that upstream would act on, and that would do nothing here."""

    _settable: ClassVar[tuple[str, ...]] = ()

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._settable and not name.startswith("_"):
            raise not_covered(f"Setting {self._known_as}.{name}")
        super().__setattr__(name, value)
