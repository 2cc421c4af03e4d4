"""Where episodes begin: stored states, their corrections, and the settled banks made of them."""
