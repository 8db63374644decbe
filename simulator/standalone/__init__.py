"""One component alone, on the same code as the whole chip."""
