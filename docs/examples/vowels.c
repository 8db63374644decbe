// Four threads count the vowels in their parts of a text. Build with -DPADDED for the cure.
#include <pthread.h>
#include <stdio.h>

enum { THREADS = 4, PART = 20000 };

struct tally {
#ifdef PADDED
    _Alignas(64)  // a cache line for each thread
#endif
    long vowels;
    long others;
};

_Alignas(64) struct tally tallies[THREADS];
char text[THREADS * PART];

void *count(void *argument) {
    long thread = (long) argument;
    for (char *at = text + thread * PART; at < text + (thread + 1) * PART; at++)
        if (*at == 'a' || *at == 'e' || *at == 'i' || *at == 'o' || *at == 'u')
            tallies[thread].vowels++;
        else
            tallies[thread].others++;
    return NULL;
}

int main(void) {
    for (int n = 0; n < THREADS * PART; n++)
        text[n] = 'a' + n % 16;
    pthread_t threads[THREADS];
    for (long n = 1; n < THREADS; n++)
        pthread_create(&threads[n], NULL, count, (void *) n);
    count(0);
    long vowels = tallies[0].vowels;
    for (long n = 1; n < THREADS; n++) {
        pthread_join(threads[n], NULL);
        vowels += tallies[n].vowels;
    }
    printf("%ld vowels\n", vowels);
}
