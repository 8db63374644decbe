"""DVS governors, one to a file, and the training and comparison of learned ones."""
