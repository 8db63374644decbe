"""Address translation: TLBs, and the mapping of pages to frames."""
