"""Where tasks run: in this process, on all of its computer's cores, or on a dask cluster."""

import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from simulator.errors import InputError
from simulator.sweeps.identity import simulator_version
from simulator.sweeps.shipping import pack, unpack

Task = Callable[[], Any]
Finished = Iterator[tuple[str, Any]]  # each task's key and value, as it ends
Backend = Callable[[Mapping[str, Task]], Finished]

MOST_QUEUED_BYTES = 2**28  # a source made of arrays travels whole with each of its runs

log = logging.getLogger("archsim.sweeps")


class Failure(NamedTuple):
    """What a task gives in place of its value."""

    reason: str


DIED = Failure("its worker died, perhaps for lack of memory")


class Parcel(NamedTuple):
    """A task on its way to another process."""

    key: str
    packed: bytes
    folder: str  # that relative paths start from
    version: str

    @classmethod
    def of(cls, key: str, task: Task) -> "Parcel":
        return cls(key, pack(task), str(Path.cwd()), simulator_version())


def _open_and_run(parcel: Parcel) -> tuple[str, Any]:
    if parcel.version != simulator_version():
        reason = f"its worker has archsim {simulator_version()}, not {parcel.version}"
        return parcel.key, Failure(reason)
    with contextlib.suppress(FileNotFoundError):  # a cluster need not have it
        os.chdir(parcel.folder)
    try:
        task = unpack(parcel.packed)
    except Exception as error:
        return parcel.key, Failure(f"its worker could not load it: {error}")
    return parcel.key, task()


def run_serially(tasks: Mapping[str, Task]) -> Finished:
    return ((key, task()) for key, task in tasks.items())


def _end_with(parent: int) -> None:
    """The workers of a killed sweep would otherwise go on, and compete with its rerun."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run_locally(jobs: int, tasks: Mapping[str, Task]) -> Finished:
    """A worker's death ends joblib's whole pool, so what was under way is retried one by one."""
    from joblib import Parallel, delayed
    from joblib.externals.loky.process_executor import TerminatedWorkerError

    waiting, under_way = iter(tasks), set[str]()

    def batch(keys: Iterator[str]) -> Finished:
        def calls() -> Iterator[Any]:
            for key in keys:
                under_way.add(key)
                yield delayed(_open_and_run)(Parcel.of(key, tasks[key]))

        pool = Parallel(
            jobs, "loky", "generator_unordered", batch_size=1,
            initializer=_end_with, initargs=(os.getpid(),),
        )  # fmt: skip
        for key, value in pool(calls()):
            under_way.remove(key)
            yield key, value

    while True:
        with contextlib.suppress(TerminatedWorkerError):
            yield from batch(waiting)
            return
        log.warning("a worker died; trying each unfinished run that had been handed out, alone")
        for key in sorted(under_way):
            try:
                yield from batch(iter([key]))
            except TerminatedWorkerError:
                under_way.remove(key)
                yield key, DIED


def run_on_cluster(client: Any, tasks: Mapping[str, Task]) -> Finished:
    """dask itself moves a dead worker's tasks, and gives up on one that kills several."""
    from distributed import KilledWorker, as_completed

    parcels = (Parcel.of(key, task) for key, task in tasks.items())
    sent: dict[Any, Parcel] = {}
    ending, queued_bytes = as_completed(loop=client.loop), 0
    try:
        while True:
            while queued_bytes < MOST_QUEUED_BYTES and (parcel := next(parcels, None)):
                ending.add(future := client.submit(_open_and_run, parcel, pure=False))
                sent[future], queued_bytes = parcel, queued_bytes + len(parcel.packed)
            if not sent:
                return
            parcel = sent.pop(future := next(ending))
            queued_bytes -= len(parcel.packed)
            try:
                yield future.result()
            except KilledWorker:
                yield parcel.key, DIED
    finally:
        client.cancel(list(sent))


@contextlib.contextmanager
def connected(cluster: Any) -> Iterator[Any]:
    """A client for a scheduler's address or a cluster object. One that is given stays open."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('a cluster needs dask: install archsim with ".[cluster]"') from None
    if isinstance(cluster, Client):
        yield cluster
        return
    try:
        client = Client(cluster, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the scheduler {cluster}: {error}") from None
    with client:
        yield client
