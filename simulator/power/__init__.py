"""Energy, voltage and frequency domains, and the process that runs a governor."""
