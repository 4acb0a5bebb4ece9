"""Does what could trip a sampler up, and prints what a sampler could have changed."""

import os
import select
import signal
import subprocess
import sys
import threading
import time


def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        pass


def fork_often():
    total = 0
    for number in range(60):
        child = os.fork()
        if child == 0:
            spin(0.003 * (number % 20))
            if number % 3 == 0:
                os.execv("/bin/sh", ["sh", "-c", f"exit {number}"])
            os._exit(number)
        total += os.waitstatus_to_exitcode(os.waitpid(child, os.WUNTRACED)[1])
    return total


def start_thousands_of_threads():
    threading.stack_size(64 << 10)
    go = threading.Event()
    finished = []
    threads = [threading.Thread(target=lambda: finished.append(go.wait())) for _ in range(5000)]
    for thread in threads:
        thread.start()
    spin(0.5)
    go.set()
    for thread in threads:
        thread.join()
    return len(finished)


def recurse(depth, seconds):
    return recurse(depth - 1, seconds) + 1 if depth else spin(seconds) or 0


def count_interruptions():
    """Stopping a thread with ptrace makes epoll_wait fail, which Python would hide."""
    import ctypes

    libc = ctypes.CDLL(None)
    poll = select.epoll()
    events = ctypes.create_string_buffer(64)
    return sum(libc.epoll_wait(poll.fileno(), events, 1, 20) != 0 for _ in range(25))


def afterwards():
    spin(1.5)


sys.setrecursionlimit(20_000)
print(fork_often(), recurse(900, 0.5), recurse(10_000, 0.3), count_interruptions())
print(subprocess.check_output([sys.executable, "-c", "print('a child')"]))
print(start_thousands_of_threads())
time.sleep(3)
afterwards()
with open("/proc/self/status") as status:
    print([line for line in status if line.startswith(("SigCgt", "SigIgn", "TracerPid"))])
print(signal.getsignal(signal.SIGPROF), sys.path[1:], sorted(os.listdir("/proc/self/fd")))
