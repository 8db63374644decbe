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


def mockingjay(lines, pc_of, ways):
    """One set, which is sampled, on one core."""
    infinity, held, etrs, predicted, missed = 8 * ways - 1, [], [], {}, 0
    most, sampler = infinity - min(22, infinity // 3), [{} for _ in range(16)]
    for now, line in enumerate(lines):
        hit = line in held
        signature, way = (pc_of(line), hit), held.index(line) if hit else len(held)
        missed += not hit
        if not hit and len(held) == ways:
            furthest = max(map(abs, etrs))
            overdue = [way for way in range(ways) if etrs[way] == -furthest < 0]
            way = overdue[-1] if overdue else etrs.index(furthest)
            distance = predicted.get(signature, 0)
            way = None if distance > most or distance // 8 > furthest else way

        recent = sampler[line % 16]
        if line in recent and now - recent[line][0] <= infinity:
            then, trained = recent.pop(line)
            old = predicted.setdefault(trained, now - then)
            predicted[trained] += (now - then >= old + 16) - (now - then <= old - 16)
        for other, (then, trained) in list(recent.items()):
            if now - then > infinity or len(recent) == 5:
                predicted[trained] = min(predicted.get(trained, infinity) + 1, infinity)
                del recent[other]
        recent[line] = now, signature

        if now % 8 == 0:
            etrs = [etr - (abs(etr) < ways - 1) for etr in etrs]
        if way is not None:
            distance = predicted.get(signature, 0)
            held[way : way + 1] = [line]
            etrs[way : way + 1] = [ways - 1 if distance > most else distance // 8]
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
