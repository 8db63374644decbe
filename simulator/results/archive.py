"""A sweep's HDF5 file: its table as columns, and documents of JSON. See docs/sweeps.md."""

import io
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from simulator.errors import InputError
from simulator.hdf5 import open_hdf5
from simulator.results.writing import writing

FORMAT, VERSION = "archsim-results", 1
DOCUMENTS = ("runs", "provenance", "comparison")


def write_archive(path: Path, table: Any, documents: Mapping[str, Any]) -> None:
    image = io.BytesIO()  # libhdf5 does not recover from a full disk
    with h5py.File(image, "w", track_order=True) as stored:
        stored.attrs.update(format=FORMAT, version=VERSION)
        columns = stored.create_group("table", track_order=True)
        for name, column in table.items():
            values = column.to_numpy()
            if values.dtype.kind not in "biuf":
                texts = column.fillna("").map(str)
                values = np.array([text.encode(errors="backslashreplace") for text in texts])
            columns[name.replace("/", "_")] = values
        for name in DOCUMENTS:
            text = np.frombuffer(json.dumps(documents[name], default=repr).encode(), np.uint8)
            stored.create_dataset(name, data=text, compression="gzip", fletcher32=True)
    with writing(path) as partial:
        partial.write_bytes(image.getbuffer())


def read_archive(path: Path) -> dict[str, Any] | None:
    """Its documents, or None if the file is not HDF5."""
    if not h5py.is_hdf5(path):
        return None
    with open_hdf5(path) as stored:
        if str(stored.attrs.get("format")) != FORMAT:
            raise InputError("an HDF5 file, but not of archsim's results")
        if stored.attrs["version"] > VERSION:
            raise InputError(f"version {stored.attrs['version']} needs a newer archsim")
        return {name: json.loads(bytes(stored[name][()])) for name in DOCUMENTS}
