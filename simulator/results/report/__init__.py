"""One self-contained HTML page for a run or a sweep."""
