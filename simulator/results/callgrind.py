"""A profile in callgrind's format, for KCachegrind and `callgrind_annotate`."""

import re
from collections.abc import Iterator

from simulator.results.profile import counted
from simulator.results.result import Result
from simulator.results.text import printable

UNKNOWN = "???"  # callgrind's own word


def callgrind_lines(result: Result) -> Iterator[str]:
    """Each line's own cost. There is no call graph."""
    table = result.details["lines"]
    names = [name for name in counted(table) if any(table[name]) or "cycles." not in name]
    names.sort(key=lambda name: name != "cycles")  # readers sort by the first
    events = [re.sub(r"(?:^|[._])(.)", lambda word: word[1].upper(), name) for name in names]
    yield from ("# callgrind format", "version: 1", "creator: archsim")
    yield from (f"cmd: {printable(result.title)}", "positions: line")
    yield from (f"event: {event} : {name}" for event, name in zip(events, names, strict=True))
    yield f"events: {' '.join(events)}"
    totals = " ".join(str(sum(table[name])) for name in names)
    yield f"summary: {totals}"

    numbers: dict[str, dict[str, int]] = {"ob": {}, "fl": {}, "fn": {}}
    places = zip(table["object"], table["file"], table["function"], table["line"], strict=True)
    latest = None
    for (*place, line), row in sorted((place, row) for row, place in enumerate(places)):
        if place != latest:
            yield ""
            for (key, known), name in zip(numbers.items(), place, strict=True):
                yield f"{key}={_compressed(known, printable(name).strip() or UNKNOWN)}"
            latest = place
        yield " ".join(map(str, [max(line, 0), *(table[name][row] for name in names)]))
    yield from ("", f"totals: {totals}")


def _compressed(numbers: dict[str, int], name: str) -> str:
    """Every name has a number, so that one which starts with "(1)" is not taken for a number."""
    if name in numbers:
        return f"({numbers[name]})"
    numbers[name] = len(numbers) + 1
    return f"({numbers[name]}) {name}"
