/* Keeps an OpenCL device waiting for one cause after another. It prints, for each function, its time
 * in all, on a CPU, and waiting for one. */
#define _GNU_SOURCE
#include "common.h"
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/wait.h>
#include <time.h>

#define SECOND 1000000000LL
#define PLANTED __attribute__((noinline, optimize("no-optimize-sibling-calls")))

static char buffer[32 << 20];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t has_locked;

static long long read_clock(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static long long now(void) { return read_clock(CLOCK_MONOTONIC); }

static long long queued(void) {
    long long ns = 0;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (fscanf(file, "%*d %lld", &ns) != 1) exit(98);
    fclose(file);
    return ns;
}

PLANTED static void own_loop(void) {
    for (long long end = now() + SECOND; now() < end;)
        for (volatile int turn = 0; turn < 10000; turn++) {}
}

PLANTED static void native_call(void) {
    for (long long end = now() + SECOND; now() < end;) memfrob(buffer, 1 << 20);
}

PLANTED static void nap(void) { sleep(1); }

PLANTED static void read_file(void) {
    int file = open("planted.bin", O_RDONLY);
    for (long long end = now() + SECOND; now() < end;)
        if (pread(file, buffer, sizeof buffer, 0) < 0) exit(98);
    close(file);
}

static void *hold_lock(void *unused) {
    pthread_mutex_lock(&mutex);
    pthread_barrier_wait(&has_locked);
    sleep(1);
    pthread_mutex_unlock(&mutex);
    return unused;
}

PLANTED static void wait_for_lock(void) { pthread_mutex_lock(&mutex); }

PLANTED static void share_a_cpu(void) {
    for (long long end = now() + 2 * SECOND; now() < end;)
        for (volatile int turn = 0; turn < 20000; turn++) {}
}

static cl_command_queue queue;
static cl_kernel kernel;

static void plant(const char *separator, const char *name, void (*function)(void)) {
    launch(queue, kernel, 1, NULL, NULL);
    CHECK(clFinish(queue));
    long long before[] = {now(), read_clock(CLOCK_THREAD_CPUTIME_ID), queued()};
    function();
    printf("%s\"%s\": [%lld, %lld, %lld]", separator, name, now() - before[0],
           read_clock(CLOCK_THREAD_CPUTIME_ID) - before[1], queued() - before[2]);
    launch(queue, kernel, 1, NULL, NULL);
    CHECK(clFinish(queue));
}

static pid_t start_rival_on_one_cpu(void) {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    pid_t rival = fork();
    if (rival == 0) {
        alarm(20);
        for (volatile int forever = 1; forever;) {}
    }
    return rival;
}

int main(void) {
    set_up();
    queue = new_queue(0);
    kernel = new_kernel("add_one", new_buffer(4));
    memset(buffer, 1, sizeof buffer);
    FILE *file = fopen("planted.bin", "wb");
    fwrite(buffer, 1, sizeof buffer, file);
    fclose(file);

    plant("{", "own_loop", own_loop);
    plant(",", "native_call", native_call);
    plant(",", "nap", nap);
    plant(",", "read_file", read_file);

    pthread_t holder;
    pthread_barrier_init(&has_locked, NULL, 2);
    pthread_create(&holder, NULL, hold_lock, NULL);
    pthread_barrier_wait(&has_locked);
    plant(",", "wait_for_lock", wait_for_lock);
    pthread_join(holder, NULL);

    pid_t rival = start_rival_on_one_cpu();
    plant(",", "share_a_cpu", share_a_cpu);
    kill(rival, SIGKILL);
    waitpid(rival, NULL, 0);
    puts("}");
    return 0;
}
