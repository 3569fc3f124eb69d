// Passes through each kind of frame between two breakpoints, for a test that unwinds at every instruction.
#include <alloca.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noclone))

static volatile long sink = 3;

KEPT static void leaf(void) { sink++; }

KEPT static int compare(const void *a, const void *b) {
    leaf();
    return *(const int *)a - *(const int *)b;
}

KEPT static void through_library(void) {
    int values[] = {3, 1, 2};
    qsort(values, 3, sizeof *values, compare);
    sink += values[0];
}

KEPT static void aligned(int size) {
    _Alignas(64) volatile char fixed[64];
    volatile char *varying = alloca(size);
    varying[0] = fixed[0] = 1;
    leaf();
    sink += varying[0];
}

KEPT static void handler(int number) {
    leaf();
    sink += number;
}

KEPT static void signalled(void) {
    kill(getpid(), SIGUSR1);
    sink++;
}

KEPT static void timed(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    sink += now.tv_nsec & 1;
}

KEPT static void recurse(int depth) {
    volatile char room[200];
    room[0] = 1;
    if (depth > 0) {
        recurse(depth - 1);
    } else {
        __asm__ volatile("int3");
    }
    sink += room[0];
}

// Generated code that keeps a frame pointer: one function calls the next, which calls its argument.
KEPT static void generated(void) {
    static const char code[] = "\x55\x48\x89\xe5\xe8\x02\0\0\0\x5d\xc3"
                               "\x55\x48\x89\xe5\x48\x89\xf8\x31\xff\xff\xd0\x5d\xc3";
    char *memory = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(memory, code, sizeof code);
    ((void (*)(void (*)(int)))memory)(recurse);
    sink++;
}

KEPT static void asleep(int a, int b) {
    volatile char room[100];
    room[0] = a;
    sink += read(0, (char *)room, b);
}

KEPT static void waiting(void) {
    volatile char room[1000];
    room[0] = 1;
    asleep(sink, room[0]);
    sink++;
}

// Its argument is "wait", "generated", or a depth. Without one it walks.
int main(int count, char **arguments) {
    signal(SIGUSR1, handler);
    if (count > 1 && arguments[1][0] == 'w') {
        waiting();
    } else if (count > 1 && arguments[1][0] == 'g') {
        generated();
    } else if (count > 1) {
        recurse(atoi(arguments[1]));
    } else {
        __asm__ volatile("int3");
        through_library();
        aligned(sink);
        signalled();
        timed();
        __asm__ volatile("int3");
    }
    return sink == 0;
}
