"""BOSS: what an earlier skill's leftovers do to the next skill. See docs/boss.md."""
