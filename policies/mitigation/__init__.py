"""RowHammer mitigations."""
