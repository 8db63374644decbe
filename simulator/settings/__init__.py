"""Typed settings with help text, and quantities with units."""
