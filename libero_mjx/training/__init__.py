"""Everything between `step` and a trained policy."""
