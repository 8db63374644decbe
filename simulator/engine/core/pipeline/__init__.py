"""The out-of-order pipeline, timed in one pass over the instructions with no loop over cycles.

An instruction whose operands have known times is timed as it is dispatched, and so is a load that
hits in L1. Any other access waits in a heap until the core reaches its start, and only what needs
its value is timed later. So misses leave the core in order of time.
"""
