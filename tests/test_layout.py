"""What import-linter does not check of the layout."""

import grimp
import numpy as np
from scipy.sparse.csgraph import connected_components

from tests.conftest import ROOT


def test_no_import_circle_has_more_than_two_files():
    graph = grimp.build_graph("simulator", "traces", "policies", "workloads", cache_dir=None)
    modules = np.array(sorted(graph.modules))
    imports = [np.isin(modules, [*graph.find_modules_directly_imported_by(m)]) for m in modules]
    _, circle = connected_components(np.array(imports), connection="strong")
    assert modules[np.bincount(circle)[circle] > 2].tolist() == []


def test_no_folder_of_the_engine_has_more_than_14_files():
    folders = {path.parent for path in (ROOT / "simulator/engine").rglob("*.py")}
    assert max(len([*folder.glob("*.py")]) for folder in folders) <= 14
