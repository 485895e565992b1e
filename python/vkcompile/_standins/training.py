"""Stand-ins for autograd and the optimizers."""
