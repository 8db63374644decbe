"""Tables like S8 and S11 of Lowell's thesis, whose subsets spread widely in quality."""

import numpy as np
from numpy.typing import NDArray


def synthetic_table(
    clusters: int, rows: int = 1000, features: int = 25, seed: int = 0
) -> NDArray[np.float64]:
    """Gaussian clusters around random centres in the unit cube.

    The first feature separates them sharply, and each later one less, down to hardly at all. The
    thesis gives no recipe, only the size of its sets and the shape of their quality histograms.
    """
    random = np.random.default_rng([seed, clusters])
    centres = random.random((clusters, features))
    deviations = np.geomspace(0.05, 0.5, features)
    return centres[random.integers(clusters, size=rows)] + random.normal(
        0, deviations, (rows, features)
    )
