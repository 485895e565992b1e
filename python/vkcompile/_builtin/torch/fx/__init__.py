"""See `experimental.symbolic_shapes`."""
