"""ISODATA, and the fitness of a feature subset."""
