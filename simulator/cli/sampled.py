"""Joins sampling to the regions of `traces`, which workloads may not import."""

from traces import Region
from workloads.feature_search.sampling.sweeping import SweepSampler


class Sampled(SweepSampler):
    """The function of a sweep that estimates each run from representative slices."""

    def __init__(self) -> None:
        super().__init__(Region)
