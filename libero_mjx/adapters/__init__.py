"""Other ecosystems' interfaces to the simulator. Each module imports what it needs itself."""
