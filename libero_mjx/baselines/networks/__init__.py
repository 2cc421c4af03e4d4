"""The networks in Flax. Arrays have a window axis and then a step axis in front."""
