"""Event-driven DRAM: channels of banks, each behind a controller that reorders requests."""
