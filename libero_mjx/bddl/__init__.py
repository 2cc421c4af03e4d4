"""BDDL text to `TaskSpec`, with located errors."""
