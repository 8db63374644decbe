"""Least frequently used, in constant time at any associativity."""

import math

import numpy as np

from simulator.plugins import Access, Replacement, per_set, table

# Each set is a ring of nodes: its ways, by count and then by age, with a marker after each group
# of equal counts. The first two markers follow the ways and are always there; the rest are spare.
END, ONCE, FIRST_SPARE = range(3)
NEWER, OLDER, MARKER = range(3)
LINKS = 3


class Lfu(Replacement):
    """Evicts the line used least often since its fill, and the least recent among equals."""

    links = table(np.int32, (lambda self: self.sets, lambda self: LINKS * (2 * self.ways + 3)))
    uses = table(np.int64, (lambda self: self.sets, lambda self: self.ways + 3))  # by marker
    spare = per_set(np.int32, lambda self: self.ways + FIRST_SPARE)  # a stack, linked by NEWER

    def start(self) -> None:
        nodes, end, once = np.arange(2 * self.ways + 3), self.ways + END, self.ways + ONCE
        ring = np.array([end, *range(self.ways), once])
        self.links[:, NEWER::LINKS] = nodes + 1
        self.links[:, LINKS * ring + NEWER] = np.roll(ring, -1)
        self.links[:, LINKS * ring + OLDER] = np.roll(ring, 1)
        self.links[:, MARKER::LINKS] = np.where(nodes < self.ways, once, nodes)
        self.uses[:, ONCE] = 1

    def on_fill(self, access: Access) -> None:
        self.move(access.set, access.way, self.ways + ONCE)

    def on_hit(self, access: Access) -> None:
        index, links = access.set, self.links
        marker = links[index, LINKS * access.way + MARKER]
        uses = self.uses[index, marker - self.ways] + 1
        following = links[index, LINKS * marker + NEWER]
        target = links[index, LINKS * following + MARKER]
        if self.uses[index, target - self.ways] != uses:
            target = self.spare[index]
            self.spare[index] = links[index, LINKS * target + NEWER]
            self.uses[index, target - self.ways] = uses
            self.insert(index, target, following)
        self.move(index, access.way, target)

    def victim(self, access: Access) -> int:
        first = self.links[access.set, LINKS * (self.ways + END) + NEWER]
        return first if first < self.ways else self.links[access.set, LINKS * first + NEWER]

    def move(self, index: int, way: int, target: int) -> None:
        """To the end of a group. A group that it leaves empty gives up its marker."""
        links = self.links
        marker = links[index, LINKS * way + MARKER]
        self.unlink(index, way)
        self.insert(index, way, target)
        links[index, LINKS * way + MARKER] = target
        if marker >= self.ways + FIRST_SPARE and links[index, LINKS * marker + OLDER] >= self.ways:
            self.unlink(index, marker)
            links[index, LINKS * marker + NEWER] = self.spare[index]
            self.spare[index] = marker

    def unlink(self, index: int, node: int) -> None:
        links = self.links
        newer, older = links[index, LINKS * node + NEWER], links[index, LINKS * node + OLDER]
        links[index, LINKS * older + NEWER], links[index, LINKS * newer + OLDER] = newer, older

    def insert(self, index: int, node: int, before: int) -> None:
        links = self.links
        older = links[index, LINKS * before + OLDER]
        links[index, LINKS * node + NEWER], links[index, LINKS * node + OLDER] = before, older
        links[index, LINKS * older + NEWER] = links[index, LINKS * before + OLDER] = node

    def storage_bits(self) -> int:
        """A count that never saturates, and a rank by age, for each line."""
        return self.sets * self.ways * (64 + math.ceil(math.log2(self.ways)))
