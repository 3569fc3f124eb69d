// Small tools for a guest that has no Python, chosen by the name of the file:
//   measure COMMAND...     leaves the kernel's count of its CPU and the command's in "truth", and sets AGENT to the agent's pid
//   untraced COMMAND...    runs it as if the kernel had no tracepoints
//   warm PID               works until that agent has loaded eBPF
//   storm COUNT            runs brief and briefer in turn, and leaves each one's CPU in "storm.json"
//   brief, briefer         work or sleep for 5 ms, which no estimate could tell apart
#include <errno.h>
#include <libgen.h>
#include <linux/bpf.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double used(void) {
  struct timespec now;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

// run returns a command's CPU, and exits if it fails.
static double run(char **command) {
  pid_t child = vfork();
  if (child == 0) {
    execvp(command[0], command);
    _exit(127);
  }
  int status;
  struct rusage usage;
  if (wait4(child, &status, 0, &usage) != child || status != 0) exit(1);
  return usage.ru_utime.tv_sec + usage.ru_stime.tv_sec + (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

static int measure(char **command) {
  // The parent is the agent's keeper, and the sampler is above that.
  char path[32], sampler[16];
  snprintf(path, sizeof path, "/proc/%d/stat", getppid());
  FILE *stat = fopen(path, "re");
  if (stat && fscanf(stat, "%*d (%*[^)]) %*c %15s", sampler) == 1) setenv("AGENT", sampler, 1);
  double cpu = run(command);
  FILE *out = fopen("truth", "w");
  return !out || fprintf(out, "{\"cpu\": %f}\n", cpu + used()) < 0 || fclose(out);
}

static int untraced(char **command) {
  struct sock_filter steps[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_bpf, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, BPF_RAW_TRACEPOINT_OPEN, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOENT),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
  if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0) execvp(command[0], command);
  return 127;
}

static int storm(int count) {
  double brief = 0, briefer = 0;
  for (int i = 0; i < count; i++) {
    brief += run((char *[]){"brief", NULL});
    briefer += run((char *[]){"briefer", NULL});
  }
  FILE *out = fopen("storm.json", "w");
  return !out || fprintf(out, "{\"brief\": %f, \"briefer\": %f}\n", brief, briefer) < 0 || fclose(out);
}

static void spin(double seconds) {
  for (double start = used(); used() - start < seconds;) {
    for (volatile int i = 0; i < 20000; i++) continue;
  }
}

static int has_ebpf(const char *pid) {
  for (int fd = 3; fd < 100; fd++) {
    char path[64], target[64] = "";
    snprintf(path, sizeof path, "/proc/%s/fd/%d", pid, fd);
    if (readlink(path, target, sizeof target - 1) > 0 && strstr(target, "bpf-prog")) return 1;
  }
  return 0;
}

static int warm(const char *pid) {
  while (!has_ebpf(pid) && used() < 20) spin(0.05);
  spin(0.3);  // The agent goes on to attach its programs, and to open new events.
  return !has_ebpf(pid);
}

int main(int argc, char **argv) {
  const char *name = basename(argv[0]);
  if (argc > 1 && strcmp(name, "measure") == 0) return measure(argv + 1);
  if (argc > 1 && strcmp(name, "untraced") == 0) return untraced(argv + 1);
  if (argc > 1 && strcmp(name, "storm") == 0) return storm(atoi(argv[1]));
  if (argc > 1 && strcmp(name, "warm") == 0) return warm(argv[1]);
  if (strcmp(name, "brief") == 0) spin(0.005);
  if (strcmp(name, "briefer") == 0) usleep(5000);
  return 0;
}
