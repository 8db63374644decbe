"""DRAM schedulers."""
