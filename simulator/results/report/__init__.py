"""One self-contained HTML page for runs and sweeps."""

from simulator.results.report.page import render_fragment, write_report

__all__ = ["render_fragment", "write_report"]
