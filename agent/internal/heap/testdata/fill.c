// Usage: fill BYTES ONE_IN THREADS
// Fills 96 MiB with blocks, frees all but one in so many, prints malloc's own count, and waits.
// At a byte of input it frees more, and prints the count again: 'a' for all, 'l' for the last block, and 'p' for all but that, which pins the heap.
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef FILLING
#define FILLING 1
#endif

static size_t size, one_in, threads, count;

static void *fill(void *unused) {
    char **blocks = malloc(count * sizeof *blocks);
    for (size_t i = 0; i < count; i++)
        blocks[i] = memset(malloc(size), FILLING, size);
    for (size_t i = 0; i < count; i++)
        if ((count - 1 - i) % one_in)
            free(blocks[i]);
    return blocks;
}

static void print_count(void) {
    struct mallinfo2 totals = mallinfo2();
    printf("%zu %zu\n", totals.arena + totals.hblkhd, totals.uordblks + totals.hblkhd);
    fflush(stdout);
}

int main(int argc, char **argv) {
    size = atol(argv[1]), one_in = atol(argv[2]), threads = atol(argv[3]);
    count = (96 << 20) / (threads ? threads : 1) / (size + 16);
    setbuf(stdin, NULL); // or reading would allocate after the count
    pthread_t started[threads + 1];
    char **blocks = threads ? NULL : fill(NULL);
    for (size_t i = 0; i < threads; i++)
        pthread_create(&started[i], NULL, fill, NULL);
    for (size_t i = 0; i < threads; i++)
        pthread_join(started[i], (void **)&blocks);
    print_count();
    int order = getchar();
    if (order == EOF)
        return 0;
    for (size_t i = (count - 1) % one_in; i < count; i += one_in)
        if (order == 'a' || (order == 'l') == (i == count - 1))
            free(blocks[i]);
    print_count();
    return getchar() != EOF;
}
