"""Stand-ins for numbers that only a run will know."""
