/* Prints its id, waits for SIGINT, SIGTERM or SIGQUIT, and exits with 10 plus the number of them that came. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static volatile sig_atomic_t received;

static void count(int signal) {
    (void)signal;
    received++;
}

int main(void) {
    struct sigaction action = {.sa_handler = count};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGQUIT, &action, NULL);
    printf("%d\n", getpid());
    fflush(stdout);
    alarm(120);
    while (!received) usleep(1000);
    for (int i = 0; i < 300; i++) usleep(1000);
    return 10 + received;
}
