"""The caches. `controller.py` is the cache model."""
