"""Programs that run live on the simulated machine."""
