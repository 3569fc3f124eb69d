// Does what each line of its input says, and then prints its CPU so far in nanoseconds.
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long used(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

__attribute__((noipa)) void spin(long milliseconds) {
  for (long start = used(CLOCK_THREAD_CPUTIME_ID); used(CLOCK_THREAD_CPUTIME_ID) - start < milliseconds * 1000000;) {
    for (volatile int i = 0; i < 100000; i++) continue;
  }
}

static sem_t begin, end;
static long amount;

static void *old_thread(void *unused) {
  for (;; sem_post(&end)) {
    sem_wait(&begin);
    spin(amount);
  }
  return unused;
}

static void *new_thread(void *unused) {
  prctl(PR_SET_NAME, "renamed");
  spin(amount);
  return unused;
}

static void *exec_thread(void *path) {
  execl(path, path, "child", NULL);
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t thread;
  if (argc > 1) {
    amount = 20;
    return pthread_create(&thread, NULL, new_thread, NULL) || pthread_join(thread, NULL);
  }
  sem_init(&begin, 0, 0);
  sem_init(&end, 0, 0);
  pthread_create(&thread, NULL, old_thread, NULL);
  for (char verb[16]; scanf("%15s %ld", verb, &amount) == 2; fflush(stdout)) {
    if (strcmp(verb, "threads") == 0) {
      sem_post(&begin);
      pthread_create(&thread, NULL, new_thread, NULL);
      spin(amount);
      pthread_join(thread, NULL);
      sem_wait(&end);
    } else if (strcmp(verb, "spin") == 0) {
      spin(amount);
    }
    // Every other child calls exec from its second thread.
    for (long i = 0; strcmp(verb, "children") == 0 && i < amount; i++) {
      if (fork() == 0) {
        if (i % 2 == 0) exec_thread(argv[0]);
        pthread_create(&thread, NULL, exec_thread, argv[0]);
        pthread_join(thread, NULL);
        _exit(1);
      }
      wait(NULL);
    }
    printf("%ld\n", used(CLOCK_PROCESS_CPUTIME_ID));
  }
  return 0;
}
