/* floor HZ COMMAND... does the least that a sampler must: it wakes so often, and reads the command's CPU clock. */
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void end(int number) { _exit(0); }

int main(int count, char **arguments) {
	signal(SIGCHLD, end);
	pid_t command = fork();
	if (command == 0) {
		execvp(arguments[2], arguments + 2);
		return 127;
	}
	clockid_t cpu;
	if (command < 0 || clock_getcpuclockid(command, &cpu) != 0) return 1;
	for (struct timespec used;; clock_gettime(cpu, &used)) usleep(1000000 / atoi(arguments[1]));
}
