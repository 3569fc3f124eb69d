// Loads the libpython in argv[1] late, and calls Python from a thread of its own.
// Each step prints that thread's id and waits for a line of input.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *library;

#define CALL(result, name, parameters) ((result(*) parameters)dlsym(library, #name))

static void step(void) {
    char line;
    printf("%ld\n", syscall(SYS_gettid));
    fflush(stdout);
    if (read(0, &line, 1) != 1) _exit(0);
}

static void *call_python(void *unused) {
    for (;;) {
        step();
        int state = CALL(int, PyGILState_Ensure, (void))();
        CALL(int, PyRun_SimpleString, (const char *))("import os\ndef embedded(): os.read(0, 1)\nembedded()");
        CALL(void, PyGILState_Release, (int))(state);
    }
    return unused;
}

int main(int argc, char **argv) {
    step();
    if (argc != 2 || !(library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL))) return 1;
    step();
    CALL(void, Py_Initialize, (void))();
    CALL(void *, PyEval_SaveThread, (void))();
    pthread_t thread;
    pthread_create(&thread, NULL, call_python, NULL);
    return pthread_join(thread, NULL);
}
