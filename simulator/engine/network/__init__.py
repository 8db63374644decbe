"""The on-chip network."""
