import numpy as np

from simulator import Machine, simulate
from traces import from_arrays

LINE = 64


def trace(lines, **columns):
    return from_arrays(np.asarray(lines, np.uint64) * np.uint64(LINE), **columns)


def cache(sets, ways, replacement="lru", **more):
    return {"size": sets * ways * LINE, "ways": ways, "replacement": replacement, **more}


def counts(source, sets, ways, replacement="lru", seed=0, warmup=0, **more):
    """The statistics of one cache, without their prefix."""
    source = source if hasattr(source, "blocks") else trace(source)
    machine = Machine(l1=cache(sets, ways, replacement, **more))
    stats = simulate(source, machine, functional=True, seed=seed, warmup=warmup).stats
    return {key.removeprefix("l1."): value for key, value in stats.items()}


def misses(*arguments, **keywords):
    return counts(*arguments, **keywords)["misses"]
