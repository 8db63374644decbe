"""What the readers of text and binary formats are built from."""
