"""Cache replacement policies."""
