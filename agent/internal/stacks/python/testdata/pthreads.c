// Prints [pthread_t, id] for its main thread and, after a line of input, for a second one.
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *report(void *unused) {
    char line;
    printf("[%lu, %ld]\n", (unsigned long)pthread_self(), syscall(SYS_gettid));
    fflush(stdout);
    if (read(0, &line, 1) != 1) _exit(0);
    return unused;
}

int main(void) {
    pthread_t thread;
    report(NULL);
    pthread_create(&thread, NULL, report, NULL);
    return pthread_join(thread, NULL);
}
