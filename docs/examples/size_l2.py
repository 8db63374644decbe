"""Record a program, find the L2 size at which its misses level off, and plot that.

Needs valgrind and gzip. Writes numbers.txt, numbers.txt.gz, gzip.h5 and l2_size.png.
"""

import numpy as np

from simulator import sweep
from simulator.results import plots
from traces import open_trace, record

# Any single-threaded command will do.
np.savetxt("numbers.txt", np.random.default_rng(0).integers(10**6, size=4000), fmt="%d")
record("gzip.h5", ["gzip", "-1", "--keep", "--force", "numbers.txt"])

# Misses need no timing, so the runs are functional. One process is quickest for so short a trace.
sizes = ["32KiB", "64KiB", "128KiB", "256KiB", "512KiB", "1MiB", "2MiB"]
table = sweep([open_trace("gzip.h5")], "flat4", {"l2.size": sizes}, functional=True, jobs=1)
print(table[["l2.size", "l2.misses", "l2.mpki"]].to_string(index=False))

level = table[table["l2.misses"] <= 1.05 * table["l2.misses"].min()]
enough = level["l2.size"].iloc[0]
print(f"From {enough} on, the misses are within 5% of the fewest.")

plots.curves(table, "l2.mpki", x="l2.size").savefig("l2_size.png")
