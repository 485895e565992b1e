"""Stand-ins for printing, logging and warnings."""
