"""Files and the process. Importing these loads no JAX."""
