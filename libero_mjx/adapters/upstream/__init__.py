"""The API of upstream's `libero.libero`, on this task."""
