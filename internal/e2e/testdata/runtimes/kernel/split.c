// split SECONDS: uses that much CPU, 60% under heavy and 40% under light, and leaves the true split in "split-c.json".
// Only unwinding can tell them apart, since both spend it in churn.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double used(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

static volatile unsigned long state;

__attribute__((noipa)) void churn(void) {
  for (int i = 0; i < 300000; i++) state = state * 31 + i;
}

#define PHASE(name)                                    \
  __attribute__((noipa)) double name(double seconds) { \
    double start = used();                             \
    while (used() - start < seconds) churn();          \
    return used() - start;                             \
  }
PHASE(heavy)
PHASE(light)

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  double in_heavy = heavy(0.6 * atof(argv[1]));
  double in_light = light(0.4 * atof(argv[1]));
  FILE *out = fopen("split-c.json", "w");
  return !out || fprintf(out, "{\"heavy\": %f, \"light\": %f}\n", in_heavy, in_light) < 0 || fclose(out);
}
