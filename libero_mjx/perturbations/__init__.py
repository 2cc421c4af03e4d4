"""LIBERO-Plus, LIBERO-PRO and folders of task files, as sources of tasks. They load no JAX."""
