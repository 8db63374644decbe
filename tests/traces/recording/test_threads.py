"""Threaded programs, whose time on several cores follows from their source."""

import signal

import numpy as np
import pytest

from benchmarks.validation.threaded_programs import LIBRARIES, PATTERNS
from simulator import InputError, Machine, simulate
from simulator.driver.timeshare import TimeShared
from simulator.plugins import MARK_SHIFT, Kind
from traces import Command, Region, open_trace, record, summarise, write_trace

# `work(n)` takes 4n instructions, and as many cycles on flat4. `slow(n)` takes 4n too, but
# 21n cycles, as each of its loads comes from L2.
PRELUDE = """#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>
#define LOOP(body) long at = 0; __asm__ volatile( \\
    "1:" body "dec %0; jnz 1b" : "+r"(n), "+r"(at) : "r"(lines) : "eax")
char lines[65536];
__attribute__((noinline)) void work(long n) { LOOP("nop; nop;"); }
__attribute__((noinline)) void slow(long n) { LOOP("add $4096, %w1; mov (%2, %1), %%eax;"); }
pthread_mutex_t m = PTHREAD_MUTEX_INITIALIZER, other = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t c = PTHREAD_COND_INITIALIZER;
pthread_rwlock_t rw = PTHREAD_RWLOCK_INITIALIZER;
pthread_barrier_t b; pthread_spinlock_t s; sem_t sem; pthread_t ids[64];
volatile int flag;
int is_set(void) { return flag; }
#define HOLDING(m, ...) { pthread_mutex_lock(&m); __VA_ARGS__; pthread_mutex_unlock(&m); }
#define NAP usleep(100000);  /* so that the others have begun to wait, even on a busy host */
void each(long id);
void *start(void *id) { each((long) id); return 0; }
void team(long n) {
    pthread_barrier_init(&b, 0, n), pthread_spin_init(&s, 0), sem_init(&sem, 0, 0);
    for (long id = 1; id < n; id++) pthread_create(ids + id, 0, start, (void *) id);
    each(0);
    for (long id = 1; id < n; id++) pthread_join(ids[id], 0);
}
enum { M = 250000 };  /* a million instructions of work */
"""
MILLION = 1_000_000


@pytest.fixture
def trace(build, out):
    def recorded(each, main="team(2);", link=("-static",), **options):
        code = f"{PRELUDE}void each(long id) {{ {each} }}\nint main(void) {{ {main} }}"
        record(out, [build(code, "-O2", "-pthread", *link)], **options)
        return open_trace(out)

    return recorded


def cycles(source, cores=4, **options):
    return simulate(source, Machine.load("flat4").set({"cores": cores}), **options).stats["cycles"]


def millions(count):
    """With room for a program's start, and its cold misses."""
    return pytest.approx(count * MILLION + 200_000, abs=200_000)


@pytest.mark.parametrize("library", LIBRARIES)
def test_speed_ups_on_four_cores(build, out, library):
    program = build(PATTERNS, "-O2", LIBRARIES[library])

    def time(pattern, size, cores=4):
        record(out, [program, pattern, "4", str(size)])
        return cycles(open_trace(out), cores)

    start = time("equal", 0)
    one_thread = 8 * 4 * 30_000  # rounds, and instructions in a unit of work
    assert time("equal", 30_000) - start == pytest.approx(one_thread, rel=0.05)
    assert cycles(open_trace(out), 1) - start == pytest.approx(4 * one_thread, rel=0.05)
    assert time("unequal", 30_000) - start == pytest.approx(one_thread, rel=0.05)
    assert time("mutex", 30_000) - start == pytest.approx(4 * one_thread, rel=0.05)
    assert time("brief", 30_000) - start < 1.15 * one_thread
    assert time("shared", 5000) - start > 5 * (time("padded", 5000) - start)


def test_creation_and_joins_are_obeyed(trace):
    # The child has long ended when it is joined in the recording, but is the slower in a replay.
    each = "id ? slow(M / 2) : work(M);"
    assert cycles(trace(each, "work(M); team(2); work(M);")) == millions(1 + 2.6 + 1)


def test_a_barrier_waits_for_the_slowest_and_not_the_last_recorded(trace):
    each = "id ? slow(M / 2) : work(M); pthread_barrier_wait(&b); if (!id) work(M);"
    assert cycles(trace(each)) == millions(2.6 + 1)


WAKE_UPS = {
    "condition": (
        "HOLDING(m, flag = 1; pthread_cond_signal(&c))",
        "HOLDING(m, while (!flag) pthread_cond_wait(&c, &m))",
    ),
    "semaphore": ("sem_post(&sem);", "sem_wait(&sem);"),
    "spin": ("flag = 1;", "while (!flag);"),
    "pause": ("flag = 1;", 'for (long n = 0; !flag; n++) __asm__ volatile("pause" : "+r"(n));'),
    "call": ("flag = 1;", "int (*volatile ask)(void) = is_set; while (!ask());"),
    "yield": ("flag = 1;", "while (!flag) sched_yield();"),
}


@pytest.mark.parametrize("name", WAKE_UPS)
def test_a_wake_up_is_obeyed_and_waiting_is_not_work(trace, name):
    wake, wait = WAKE_UPS[name]
    each = f"if (id) {{ {wait} work(2 * M); }} else {{ work(2 * M); NAP {wake} work(M); }}"
    source = trace(each, function="main")
    assert summarise(source).stats["instructions"] == pytest.approx(5 * MILLION, abs=10_000)
    assert cycles(source) == millions(4)
    assert cycles(source, 1) == millions(5)


def test_each_signal_wakes_one_sleeper(trace):
    each = """if (id) { HOLDING(m, while (!flag) pthread_cond_wait(&c, &m); flag--) work(2 * M); }
    else for (int n = 0; n < 3; n++) { work(M); HOLDING(m, flag++; pthread_cond_signal(&c)) }"""
    assert cycles(trace(each, "team(4);")) == millions(3 + 2)


@pytest.mark.parametrize(
    ("section", "time"),
    [
        ("pthread_spin_lock(&s); work(M); pthread_spin_unlock(&s);", 4),
        ("pthread_rwlock_wrlock(&rw); work(M); pthread_rwlock_unlock(&rw);", 4),
        ("pthread_rwlock_rdlock(&rw); work(M); pthread_rwlock_unlock(&rw);", 1),
        ("while (pthread_mutex_trylock(&m)) sched_yield(); work(M); pthread_mutex_unlock(&m);", 4),
        ("while (pthread_mutex_trylock(&m)); work(M); pthread_mutex_unlock(&m);", 4),
        ("while (__sync_lock_test_and_set(&flag, 1)); work(M); NAP flag = 0;", 4),
        ("while (!__sync_bool_compare_and_swap(&flag, 0, 1)); work(M); NAP flag = 0;", 4),
    ],
)
def test_other_locks(trace, section, time):
    source = trace(section, "team(4);", function="main")
    assert summarise(source).stats["instructions"] == pytest.approx(4 * MILLION, abs=15_000)
    assert cycles(source) == millions(time)


def test_a_mutex_does_not_keep_its_recorded_order(trace):
    # The child takes it first in the recording, and last in a replay.
    each = "id ? slow(M / 2) : work(M); HOLDING(m, flag++) if (!id) work(2 * M);"
    assert cycles(trace(each)) == millions(3)


def test_loops_that_only_look_like_spins_are_work(trace):
    each = """for (volatile int n = 0; n < M; n++);
    long sum = 0; for (int n = 0; n < M; n++) sum += flag; flag = sum;"""
    one, two = (summarise(trace(each, f"team({n});")).stats for n in (1, 2))
    assert two["loads"] - one["loads"] == pytest.approx(3 * 250_000, rel=0.01)


@pytest.mark.parametrize(
    ("loop", "stores"),
    [
        ("while (__sync_fetch_and_add(&flag, 1) < M);", 1),
        ("for (int n; (n = flag) < M;) __sync_bool_compare_and_swap(&flag, n, n + 1);", 1),
        ("for (int n; (n = flag) < M;) __sync_lock_test_and_set(&flag, n + 1);", 1),
        # The count is in a register that is saved on the stack, and used meanwhile.
        (
            r"""__asm__ volatile("1: push %0; xor %0, %0; pop %0; dec %0; jnz 1b"
            : "=r"(id) : "0"((long) M));""",
            1,
        ),
        # It shares a word with a constant.
        ("volatile struct { short a, b; } s = {}; while (s.a++ != 25000) s.b = 0;", 0.2),
    ],
    ids=["add", "compare", "exchange", "saved", "packed"],
)
def test_so_are_loops_that_count_through_memory(trace, loop, stores):
    source = trace(f"if (id) {{ {loop} }}")
    assert summarise(source).per_thread[1]["stores"] == pytest.approx(stores * 250_000, abs=500)


def test_so_is_storing_until_told_to_stop(trace):
    each = "if (id) while (!flag) *(volatile char *) lines = 1; else work(4 * M), flag = 1;"
    assert summarise(trace(each)).per_thread[1]["stores"] > 20_000


def test_mutexes_that_a_replay_takes_in_a_fatal_order(trace):
    each = """if (id) HOLDING(m, slow(M / 4); HOLDING(other))
    else { work(M); HOLDING(other, HOLDING(m)) }"""
    source = trace(each)
    result = simulate(source)
    assert result.stats["instructions"] == summarise(source).stats["instructions"]
    assert "1 of its waits" in " ".join(result.notes)


@pytest.mark.parametrize("cores", [1, 2, 4])
def test_more_threads_than_cores(trace, cores):
    each = "for (int n = 0; n < 5; n++) { work(M / 10); HOLDING(m) pthread_barrier_wait(&b); }"
    assert cycles(trace(each, "team(8); team(8);"), cores) <= 8 * MILLION / cores * 1.3 + 400_000


def test_joins_do_not_hold_up_the_worker_that_shares_their_core(trace):
    each = "if (id) id == 1 ? slow(M / 2) : work(2 * M);"
    assert cycles(trace(each, "team(5);")) == millions(2.6)


def test_no_core_waits_for_itself(trace):
    each = """for (int n = 0; n < 20; n++) { work(1 + rand() % 30000); pthread_barrier_wait(&b);
        HOLDING(m, if (++flag % 3) pthread_cond_wait(&c, &m); else pthread_cond_broadcast(&c)) }"""
    posted, waits = {}, 0
    for block in TimeShared(trace(each, "team(3);"), 1).blocks():
        marks = block[np.isin(block.kind, (Kind.POST, Kind.WAIT))]
        for kind, mark in zip(marks.kind.tolist(), marks.address.tolist(), strict=True):
            if kind == Kind.POST:
                posted[mark >> MARK_SHIFT] = mark
            assert posted[mark >> MARK_SHIFT] >= mark
            waits += kind == Kind.WAIT
    assert waits > 100


def test_parts_and_copies_of_a_trace_replay(trace, out):
    each = "for (int n = 0; n < 9; n++) { HOLDING(m, work(3000)) pthread_barrier_wait(&b); }"
    source = trace(each, "team(3);")
    write_trace(Region(source), copy := out.with_name("copy.h5"))
    for cores in 2, 4:
        assert cycles(open_trace(copy), cores) == cycles(source, cores)
    total = summarise(source).stats["instructions"]
    assert simulate(source, functional=True).stats["instructions"] == total
    assert simulate(source, "modern").stats["instructions"] == total
    later = simulate(source, fast_forward=30_000)
    assert later.stats["instructions"] == total - 90_000
    assert "counts each thread" in " ".join(later.notes)
    assert simulate(Region(source, 30_000, 50_000)).stats["instructions"] == 150_000


def test_a_region_counts_all_threads_and_leaves_no_mutex_held(trace):
    each = "for (;;) { HOLDING(m, work(M / 10)) work(M / 10); pthread_barrier_wait(&b); }"
    source = trace(each, "team(3);", fast_forward=12 * MILLION, limit=MILLION)
    assert (source.threads, summarise(source).stats["instructions"]) == (3, MILLION)
    for thread in range(3):
        kinds = np.concatenate([block.kind for block in source.blocks(thread)])
        assert Kind.ACQUIRE not in kinds[np.isin(kinds, (Kind.ACQUIRE, Kind.RELEASE))][-1:]


def test_a_function_takes_in_the_threads_that_run_meanwhile(trace):
    source = trace("work(M);", "work(M); team(3); work(M);", function="team", link=("-fno-inline",))
    assert summarise(source).stats["instructions"] == pytest.approx(3 * MILLION, rel=0.01)
    assert cycles(source) == millions(1)


@pytest.mark.parametrize(
    ("section", "time"),
    [
        ("HOLDING(m, work(M / 10)) sched_yield();", 4),
        ("pthread_rwlock_rdlock(&rw); work(M / 10); pthread_rwlock_unlock(&rw);", 1),
        ("HOLDING(m, flag++) work(M / 10);", 1),
    ],
    ids=["mutex", "readers", "released"],
)
def test_a_function_keeps_the_mutexes_that_it_is_called_with(trace, section, time):
    source = trace(f"for (int n = 0; n < 10; n++) {{ {section} }}", "team(4);", function="work")
    assert cycles(source) == millions(time)
    assert cycles(source, 1) == millions(4)


def test_calls_of_a_function_are_not_a_spin(trace):
    each = "int (*volatile ask)(void) = is_set; if (id) for (int n = 0; n < 100; n++) ask();"
    assert summarise(trace(each, function="is_set")).stats["loads"] == 2 * 100  # flag, and `ret`


def test_a_crash_leaves_every_thread(trace, caplog):
    source = trace("work(M); pthread_barrier_wait(&b); if (id == 1) abort(); pause();", "team(3);")
    assert f"signal {signal.SIGABRT.value}" in caplog.text
    assert [each["instructions"] // MILLION for each in summarise(source).per_thread] == [1, 1, 1]
    assert cycles(source) == millions(1)


def test_threads_may_outlive_the_first_or_be_cancelled(trace):
    each = "if (id == 1) work(M); if (id == 2) HOLDING(m, pthread_cond_wait(&c, &m))"
    main = """pthread_create(ids, 0, start, (void *) 2); work(M); pthread_cancel(ids[0]);
    pthread_join(ids[0], 0); pthread_create(ids, 0, start, (void *) 1); pthread_exit(0);"""
    source = trace(each, main)
    result = simulate(source)
    assert source.threads == 3 and not result.notes
    assert result.per_core[2]["instructions"] == pytest.approx(MILLION, rel=0.01)


def test_the_first_thread_may_be_joined(trace):
    each = "pthread_join(ids[0], 0); work(M);"
    main = """ids[0] = pthread_self(); pthread_create(ids + 1, 0, start, 0);
    work(2 * M); syscall(60, 0);"""  # exit, without pthread_exit's long unwinding
    assert cycles(trace(each, main)) == millions(3)


def test_a_thread_may_replace_the_program(trace):
    source = trace('work(M); if (id) execlp("true", "true", NULL); pause();')
    assert source.threads == 2 and "true" in " ".join(source.symbols.objects)


def test_a_command_may_have_threads(build, archsim, tmp_path, monkeypatch):
    program = build(PATTERNS, "-O2", "-g", "-pthread")
    words = [program, "equal", "4", "10000"]
    found = archsim("profile", "--json", "--", *words).json()
    functions = found["details"]["functions"]
    by_name = dict(zip(functions["function"], functions["instructions"], strict=True))
    assert found["stats"]["threads"] == 4
    assert by_name["work"] == pytest.approx(4 * 8 * 4 * 10_000, rel=0.001)
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    command = Command(words)
    assert command.threads == 4 and not list(folder.iterdir())
    assert cycles(command) == cycles(command)
    assert Command(["seq", "1"]).stream
    with pytest.raises(InputError, match="starts threads"):
        simulate(Command(words, stream=True))
