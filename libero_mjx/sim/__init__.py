"""One `Simulator`: reset, step, observe, settle and snapshots."""
