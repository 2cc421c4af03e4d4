"""Importing this makes `libero.libero` resolve to this package. See docs/migration.md."""

from libero_mjx.adapters.upstream.imports import install

install()
