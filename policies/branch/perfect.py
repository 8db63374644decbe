"""No prediction at all: the bound on what a better predictor could gain."""

from simulator.plugins import BranchPredictor


class Perfect(BranchPredictor):
    """Every direction and target is right."""

    # No plug-in can see an outcome in time, so the core knows this name and never calls it.
