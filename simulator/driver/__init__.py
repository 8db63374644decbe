"""The Python side of a run: feeds the engine, and reads what it counted."""
