// Does things that a careless tracer disturbs. Each mode prints a line when it is ready, and its status is 42 if all went well.
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

static volatile sig_atomic_t received, misdescribed;

static void count(int number, siginfo_t *info, void *context) {
    misdescribed |= info->si_code != SI_QUEUE || info->si_value.sival_int != received++;
}

static int has_input(void) {
    char byte;
    return read(0, &byte, 1) >= 0;
}

static int signals(void) {
    struct sigaction action = {.sa_sigaction = count, .sa_flags = SA_SIGINFO};
    sigaction(SIGRTMIN, &action, 0);
    int sent = 0;
    while (!has_input()) {
        sent += sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = sent}) == 0;
    }
    return received == sent && !misdescribed;
}

static int polling(void) {
    struct epoll_event event = {.events = EPOLLIN};
    int set = epoll_create1(0), ready;
    epoll_ctl(set, EPOLL_CTL_ADD, 0, &event);
    while ((ready = epoll_wait(set, &event, 1, 1000)) == 0) {
    }
    return ready == 1;
}

// A thread cannot stop while it waits for the child of a vfork.
static int stuck(void) {
    if (vfork() == 0) {
        (void)!write(1, "\n", 1);
        _exit(has_input());
    }
    return 1;
}

int main(int count, char **arguments) {
    if (strcmp(arguments[1], "stuck") == 0) {
        return 42 * stuck();
    }
    fcntl(0, F_SETFL, O_NONBLOCK);
    (void)!write(1, "\n", 1);
    return 42 * (strcmp(arguments[1], "signals") == 0 ? signals() : polling());
}
