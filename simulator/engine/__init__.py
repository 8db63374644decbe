"""The compiled inner loop: events, cores, caches, coherence, mesh, DRAM and clocks."""
