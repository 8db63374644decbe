"""Threaded programs in C whose speed-up is known, and real ones."""

import shutil
from pathlib import Path

from benchmarks.validation.programs import compiled

# `program PATTERN THREADS SIZE`. A unit of work is a multiply and an add that need the last ones.
PATTERNS = r"""#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#ifdef _OPENMP
#include <omp.h>
#define BARRIER _Pragma("omp barrier")
#define CRITICAL(body) _Pragma("omp critical") { body; }
#else
static pthread_barrier_t barrier;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
#define BARRIER pthread_barrier_wait(&barrier);
#define CRITICAL(body) { pthread_mutex_lock(&mutex); body; pthread_mutex_unlock(&mutex); }
#endif
enum { ROUNDS = 8 };
static const char *pattern;
static long threads, size, total;
static volatile long counters[64 * 16] __attribute__((aligned(64)));

static __attribute__((noinline)) void work(long units) {
    for (long x = 1; units > 0; units--) { x = x * x + 1; __asm__ volatile("" : "+r"(x)); }
}
static int is(const char *name) { return !strcmp(pattern, name); }

static void *run(void *argument) {
    long id = (long) argument;
    for (int round = 0; round < ROUNDS; round++)
        if (is("equal")) { work(size); BARRIER }
        else if (is("unequal")) { work(round % threads == id ? size : size / 8); BARRIER }
        else if (is("mutex")) CRITICAL(work(size))
        else if (is("brief")) for (long n = size / 1000; n; n--) { work(1000); CRITICAL(total++) }
        else for (long n = size, at = is("padded") ? 16 * id : id; n; n--) counters[at]++;
    return 0;
}

int main(int count, char **words) {
    pattern = words[1], threads = atol(words[2]), size = atol(words[3]);
#ifdef _OPENMP
#pragma omp parallel num_threads(threads)
    run((void *) (long) omp_get_thread_num());
#else
    pthread_t ids[64];
    pthread_barrier_init(&barrier, 0, threads);
    for (long id = 1; id < threads; id++) pthread_create(ids + id, 0, run, (void *) id);
    run(0);
    for (long id = 1; id < threads; id++) pthread_join(ids[id], 0);
#endif
}
"""
# `program THREADS`
STENCIL = r"""#include <omp.h>
#include <stdlib.h>
enum { N = 512 };
static double grid[2][N + 2][N + 2];

__attribute__((noinline)) void sweeps(int count) {
    for (int t = 0; t < count; t++) {
        double (*from)[N + 2] = grid[t % 2], (*to)[N + 2] = grid[1 - t % 2];
#pragma omp parallel for
        for (int i = 1; i <= N; i++)
            for (int j = 1; j <= N; j++)
                to[i][j] = (from[i - 1][j] + from[i + 1][j] + from[i][j - 1] + from[i][j + 1]) / 4;
    }
}

int main(int count, char **words) {
    omp_set_num_threads(atoi(words[1]));
    grid[0][N / 2][N / 2] = count;
    sweeps(10);
    return grid[0][1][1];
}
"""
LIBRARIES = {"pthreads": "-pthread", "OpenMP": "-fopenmp"}


def patterns(folder: Path, library: str) -> str:
    return compiled(PATTERNS, folder / library, "-O2", "-g", LIBRARIES[library])


def stencil(folder: Path) -> str:
    return compiled(STENCIL, folder / "stencil", "-O2", "-fopenmp")


def compressors(text: Path, workers: int) -> list[list[str]]:
    """Those that are installed."""
    commands = [
        ["pigz", f"-p{workers}", "-b32"],
        ["xz", f"-T{workers}", "-0", "--block-size=32KiB"],
    ]
    return [[*command, "-c", str(text)] for command in commands if shutil.which(command[0])]
