"""ScalParC, the decision-tree learner of the miss-skipping study."""

from workloads.scalparc.tree import Tree
from workloads.scalparc.workload import ScalParC

__all__ = ["ScalParC", "Tree"]
