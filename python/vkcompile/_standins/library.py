"""Stand-ins for the standard library."""
