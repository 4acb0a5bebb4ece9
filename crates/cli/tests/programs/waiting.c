/* Starts a child and waits for it, with nothing but the C library. */
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    pid_t child = fork();
    if (child == 0) _exit(7);
    int status = 0;
    if (waitpid(child, &status, 0) != child) return 1;
    return printf("the child exited with %d\n", WEXITSTATUS(status)) < 0;
}
