"""Batching, padded tables, and what JAX runs on."""
