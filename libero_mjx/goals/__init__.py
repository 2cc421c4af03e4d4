"""A task's goal as a table, and the one JAX function that checks any such table."""
