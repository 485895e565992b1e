"""See `control_flow`."""
