"""What the kernels of physics and of pictures share: their memory, and the call from JAX."""
