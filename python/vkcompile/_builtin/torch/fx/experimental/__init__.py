"""See `symbolic_shapes`."""
