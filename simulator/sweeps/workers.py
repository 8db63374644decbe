"""Where tasks run: in this process, on all of its computer's cores, or on a dask cluster."""

import contextlib
import functools
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from simulator.errors import InputError
from simulator.files import remove_partials
from simulator.sweeps.identity import simulator_version
from simulator.sweeps.shipping import pack, unpack

Task = Callable[[], Any]
Finished = Iterator[tuple[str, Any]]  # each task's key and value, as it ends
Backend = Callable[[Mapping[str, Task]], Finished]

MOST_QUEUED_BYTES = 2**28  # a source made of arrays travels whole with each of its runs
ATTEMPTS = 2  # of a run whose local worker dies
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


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


def _run_serially(tasks: Mapping[str, Task]) -> Finished:
    return ((key, task()) for key, task in tasks.items())


def _end_with(parent: int) -> None:
    """The workers of a killed sweep would otherwise go on, and compete with its rerun."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        remove_partials()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


class _Worker:
    """A pool of one process, since a death in a larger pool ends all the runs in it."""

    def __init__(self, threads: int) -> None:
        self.environment = {name: os.environ.get(name, str(threads)) for name in _THREAD_LIMITS}
        self._start()

    def _start(self) -> None:
        from joblib.externals.loky import ProcessPoolExecutor

        self.pool = ProcessPoolExecutor(
            1, initializer=_end_with, initargs=(os.getpid(),), env=self.environment
        )
        self.pool.submit(int)  # so that it starts now

    def run(self, parcel: Parcel) -> tuple[str, Any]:
        from joblib.externals.loky.process_executor import TerminatedWorkerError

        for _ in range(ATTEMPTS):
            try:
                return self.pool.submit(_open_and_run, parcel).result()
            except TerminatedWorkerError:
                self._start()
        return parcel.key, DIED


@contextlib.contextmanager
def local_workers(jobs: int) -> Iterator[Backend]:
    """Processes on this computer, each fed by a thread of joblib's."""
    from joblib import Parallel, cpu_count, delayed

    def run_one(parcel: Parcel) -> tuple[str, Any]:
        worker = idle.get()
        try:
            return worker.run(parcel)
        finally:
            idle.put(worker)

    def run_all(tasks: Mapping[str, Task]) -> Finished:
        calls = (delayed(run_one)(Parcel.of(key, task)) for key, task in tasks.items())
        return Parallel(jobs, "threading", "generator_unordered", batch_size=1)(calls)

    everyone = [_Worker(max(cpu_count() // jobs, 1)) for _ in range(jobs)]
    idle = queue.SimpleQueue[_Worker]()
    for worker in everyone:
        idle.put(worker)
    interrupted = True
    try:
        yield run_all
        interrupted = False
    finally:
        for worker in everyone:
            worker.pool.shutdown(wait=interrupted, kill_workers=interrupted)


def _run_on_cluster(client: Any, tasks: Mapping[str, Task]) -> Finished:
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
def cluster_workers(cluster: Any) -> Iterator[Backend]:
    """Those of a scheduler's address, a cluster object, or a client, which stays open."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError('a cluster needs dask: install archsim with ".[cluster]"') from None
    if isinstance(cluster, Client):
        yield functools.partial(_run_on_cluster, cluster)
        return
    try:
        client = Client(cluster, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the scheduler {cluster}: {error}") from None
    with client:
        yield functools.partial(_run_on_cluster, client)


def choose_workers(jobs: int | None, cluster: Any, runs: int) -> AbstractContextManager[Backend]:
    if runs and cluster is not None:
        return cluster_workers(cluster)
    if runs > 1 and jobs is None:
        from joblib import cpu_count

        jobs = cpu_count()
    if runs and jobs and jobs > 1:
        return local_workers(min(jobs, runs))
    return contextlib.nullcontext(_run_serially)
