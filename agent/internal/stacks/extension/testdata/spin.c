// Works for ever, on its caller's thread and on one of its own.
#include <pthread.h>

static volatile long sink = 1;

__attribute__((noinline)) static void spin(void) {
    while (sink) {
    }
}

static void *worker(void *argument) {
    spin();
    sink++;
    return argument;
}

void start(void) {
    pthread_t thread;
    pthread_create(&thread, 0, worker, 0);
    spin();
    sink++;
}
