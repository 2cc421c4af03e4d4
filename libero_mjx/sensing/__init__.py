"""What can be read of a state beyond `obs`: poses, contacts and forces."""
