"""Sweeps of a policy over tasks: the runner, its records, statistics and reports."""
