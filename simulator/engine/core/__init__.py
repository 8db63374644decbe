"""A core: its front end, its window, its loads and stores, and how it waits for other cores."""
