"""A progress line on a terminal, once a run has lasted long enough to need one."""

import contextlib
import sys
import time
from collections.abc import Iterator

from simulator.simulation import Simulation

QUIET_SECONDS = 1.5
REFRESH_SECONDS = 0.25


@contextlib.contextmanager
def showing_progress(simulation: Simulation) -> Iterator[None]:
    started = next_draw = 0.0
    options, cores = simulation.options, simulation.chip.cores

    def draw() -> None:
        nonlocal started, next_draw
        now = time.monotonic()
        if not started:  # compiling is over by the first call
            started, next_draw = now, now + QUIET_SECONDS
        if now < next_draw:
            return
        next_draw, elapsed = now + REFRESH_SECONDS, now - started
        steps = sum(core.position - options.fast_forward for core in cores)
        shares = [source.progress() or 0 for source in simulation.sources]
        share = max(
            min(shares),
            steps / len(cores) / (options.warmup + options.limit) if options.limit else 0,
        )
        line = f"{steps / 1e6:,.0f} M instructions, {steps / 1e6 / elapsed:,.0f} M/s"
        if share:
            line += f", {share:.0%}, {elapsed * (1 - share) / share:,.0f} s left"
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)

    if not sys.stderr.isatty():
        yield
        return
    simulation.driver.on_refill = draw
    try:
        yield
    finally:
        print("\r\x1b[K", end="", file=sys.stderr)
