"""Mid-episode events, after LIBERO-MAX. See docs/events.md."""
