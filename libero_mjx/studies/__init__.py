"""Published robustness protocols, each as a batched call."""
