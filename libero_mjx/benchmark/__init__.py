"""Measures throughput, start-up time and memory. `libero-mjx bench` is its front end."""
