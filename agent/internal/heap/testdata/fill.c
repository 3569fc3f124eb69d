// Usage: fill BYTES ONE_IN THREADS
// Fills 96 MiB with blocks, frees all but one in so many, prints malloc's own count, and waits.
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static size_t size, one_in, threads;

static void *fill(void *unused) {
    size_t count = (96 << 20) / (threads ? threads : 1) / (size + 16);
    char **blocks = malloc(count * sizeof *blocks);
    for (size_t i = 0; i < count; i++)
        blocks[i] = memset(malloc(size), 1, size);
    for (size_t i = 0; i < count; i++)
        if ((count - 1 - i) % one_in)
            free(blocks[i]);
    return blocks;
}

int main(int argc, char **argv) {
    size = atol(argv[1]), one_in = atol(argv[2]), threads = atol(argv[3]);
    pthread_t started[threads + 1];
    for (size_t i = 0; i < threads; i++)
        pthread_create(&started[i], NULL, fill, NULL);
    for (size_t i = 0; i < threads; i++)
        pthread_join(started[i], NULL);
    if (!threads)
        fill(NULL);
    struct mallinfo2 totals = mallinfo2();
    printf("%zu %zu\n", totals.arena + totals.hblkhd, totals.uordblks + totals.hblkhd);
    fflush(stdout);
    return getchar() == EOF;
}
