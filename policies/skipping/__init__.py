"""Which marked loads are worth skipping. One policy to a file."""
