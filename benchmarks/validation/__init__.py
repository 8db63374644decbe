"""Errors against the trusted tools: `python -m benchmarks.validation`."""
