"""From a policy to the record of each episode."""
