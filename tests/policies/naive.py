"""The policies as their definitions read, with no care for speed."""

import functools


def misses(lines, sets, ways, policy):
    return sum(policy([line for line in lines if line % sets == s], ways) for s in range(sets))


def _evicting_the_least(rank):
    def count(lines, ways):
        uses, missed = {}, 0
        for now, line in enumerate(lines):
            if line not in uses:
                missed += 1
                if len(uses) == ways:
                    del uses[min(uses, key=lambda held: rank(uses[held], held, lines[now:]))]
            uses.setdefault(line, []).append(now)
        return missed

    return count


lru = _evicting_the_least(lambda uses, line, future: uses[-1])
fifo = _evicting_the_least(lambda uses, line, future: uses[0])
lfu = _evicting_the_least(lambda uses, line, future: (len(uses), uses[-1]))
belady = _evicting_the_least(lambda uses, line, future: -[*future, line].index(line))


def srrip(lines, ways):
    held, values, missed = [], [], 0
    for line in lines:
        if line in held:
            values[held.index(line)] = 0
            continue
        missed += 1
        if len(held) < ways:
            held, values = [*held, line], [*values, 2]
            continue
        while 3 not in values:
            values = [value + 1 for value in values]
        way = values.index(3)
        held[way], values[way] = line, 2
    return missed


def fewest_demand_misses(lookups, ways, bypass=False):
    """Tries every choice of victim in one set. A look-up is a line, and whether it is a demand."""

    @functools.cache
    def best(now, held):
        if now == len(lookups):
            return 0
        line, demand = lookups[now]
        if line in held:
            return best(now + 1, held)
        choices = [held - {victim} | {line} for victim in held] + [held] * bypass
        return demand + min(
            best(now + 1, c) for c in (choices if len(held) == ways else [held | {line}])
        )

    return best(0, frozenset())
