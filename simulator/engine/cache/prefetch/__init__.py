"""A cache's side of prefetching: the hooks that it calls, and the queue of what they ask for."""
