"""What chooses actions: JAX functions, Python callables, servers, and a scripted expert."""
