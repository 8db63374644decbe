"""Profile a C program with threads, find its false sharing, and measure the cure.

Needs valgrind, a C compiler, and vowels.c beside it. Writes the two programs and packed.html.
"""

import subprocess
from pathlib import Path

from simulator import Profile, profile
from simulator.results.report import write_report
from traces import Command


def build_and_profile(name: str, *options: str) -> Profile:
    code = Path(__file__).with_name("vowels.c")
    subprocess.run(["cc", "-O2", "-g", "-pthread", *options, code, "-o", name], check=True)
    return profile(Command([f"./{name}"]), "flat4")  # as `archsim profile -- ./packed` does


packed = build_and_profile("packed")
print(packed.format(top=4))
write_report(packed.result, "packed.html")

# The line with the most misses, and the bytes of it that each thread uses.
worst = packed.sharing.iloc[0]
uses = packed.sharing_code.query(f"address == '{worst['address']}' and function == 'count'")
print(f"\nThe sharing of {worst['variable']} is {worst['sharing']}:")
print(uses[["core", "line", "bytes", "stores"]].sort_values("core").to_string(index=False))

padded = build_and_profile("padded", "-DPADDED")
misses = [each.sharing["misses"].sum() for each in (packed, padded)]
speedup = packed.result.stats["seconds"] / padded.result.stats["seconds"]
print(f"\nPadding takes the coherence misses from {misses[0]:,} to {misses[1]:,}.")
print(f"The whole program is {speedup:.1f} times as fast.")
