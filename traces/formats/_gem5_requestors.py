"""Which core each of gem5's requestors belongs to. Its name is its path among gem5's objects."""

import re
from collections.abc import Collection

import numpy as np

from simulator.compiler import Vector

NO_CORE = -1  # write-backs, devices and the prefetchers of caches outside a CPU

_CPU = re.compile(rb"(.+)\.(?:inst|data)")  # every CPU model registers these two
_GENERATOR = re.compile(rb".*?(?:cpu|core)s?\d+\b")  # it has no such pair, but a core's place
# gem5's scripts and standard library switch CPU models by handing core n to a second object.
_STAND_INS = {
    rb"\b(?:repeat_)?switch_cpus(?:_1)?(?=\d*$)": b"cpu",
    rb"(?<=\bprocessor\.)switch(?=\d*$)": b"start",
}


def _core(name: bytes, cpus: Collection[bytes]) -> bytes | None:
    parts = name.split(b".")
    parents = (b".".join(parts[:count]) for count in range(len(parts), 0, -1))
    if (path := next((each for each in parents if each in cpus), None)) is None:
        if not (generator := _GENERATOR.match(name)):
            return None
        path = generator[0]
    path = path.removesuffix(b".core")  # the standard library wraps each CPU
    for stand_in, original in _STAND_INS.items():
        path = re.sub(stand_in, original, path)
    return path


def cores_of(names: dict[int, bytes]) -> Vector[np.int64]:
    """By requestor, a core's place in the order of their paths, where cpu2 is before cpu10."""
    cpus = {match[1] for name in names.values() if (match := _CPU.fullmatch(name))}
    # Requestor 0 is gem5's own `writebacks`, and stands for any that the header does not name.
    paths = {n: path for n, name in names.items() if 0 < n < 2**16 and (path := _core(name, cpus))}
    keys = {
        n: re.sub(rb"\d+", lambda digits: digits[0].zfill(9), each) for n, each in paths.items()
    }
    places = {key: place for place, key in enumerate(sorted(set(keys.values())))}
    cores = np.full(max(keys, default=0) + 1, NO_CORE, np.int64)
    cores[list(keys)] = [places[key] for key in keys.values()]
    return cores
