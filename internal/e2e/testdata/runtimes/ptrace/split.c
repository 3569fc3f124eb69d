// Spends 50, 30 and 20 percent of some CPU-seconds in three functions, and writes the true split.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define KEPT __attribute__((noinline, noclone))

static volatile unsigned long sink;

static double used(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

KEPT static double burn(double seconds) {
    double start = used();
    while (used() - start < seconds) {
        for (int i = 0; i < 5000000; i++) {
            sink += i;
        }
    }
    return used() - start;
}

static double spent[3];

KEPT static void first(double seconds) { spent[0] = burn(0.5 * seconds); }
KEPT static void second(double seconds) { spent[1] = burn(0.3 * seconds); }
KEPT static void third(double seconds) { spent[2] = burn(0.2 * seconds); }

int main(int count, char **arguments) {
    double seconds = atof(arguments[count - 1]);
    first(seconds);
    second(seconds);
    third(seconds);
    FILE *truth = fopen("split", "w");
    fprintf(truth, "{\"first\": %f, \"second\": %f, \"third\": %f}", spent[0], spent[1], spent[2]);
    return fclose(truth);
}
