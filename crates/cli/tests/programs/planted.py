"""Keeps an OpenCL device waiting for one cause after another, and prints what each took.

The output has, for each function, its time in all, on a CPU, and waiting for one.
"""

import gc
import json
import os
import subprocess
import sys
import threading
import time
import zlib

import numpy as np
import pyopencl as cl

SECONDS = 1.0


def until_time_is_up():
    end = time.monotonic() + SECONDS
    return iter(lambda: time.monotonic() < end, False)


def python_loop():
    end = time.monotonic() + SECONDS
    while time.monotonic() < end:
        for number in range(10_000):
            number *= number


def native_call(noise):
    for _ in until_time_is_up():
        zlib.compress(noise)


def nap():
    time.sleep(SECONDS)


def read_file(buffer):
    with open("planted.bin", "rb", buffering=0) as file:
        for _ in until_time_is_up():
            file.seek(0)
            file.readinto(buffer)


def wait_for_lock(lock):
    lock.acquire()


def hog_the_gil(is_done):
    while not is_done.is_set():
        for number in range(10_000):
            number *= number


def want_the_gil():
    for _ in until_time_is_up():
        os.stat(".")


def collect_garbage():
    for _ in until_time_is_up():
        gc.collect()


def share_a_cpu():
    end = time.monotonic() + 2 * SECONDS
    while time.monotonic() < end:
        for number in range(10_000):
            number *= number


def clocks():
    with open("/proc/thread-self/schedstat") as file:
        queued_ns = int(file.read().split()[1])
    return np.array([time.monotonic_ns(), time.thread_time_ns(), queued_ns])


def main():
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    kernel = cl.Program(context, "kernel void add(global int *x) { x[0] += 1; }").build().add
    counter = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
    measured = {}

    def plant(function, *arguments):
        kernel(queue, (1,), None, counter).wait()
        before = clocks()
        function(*arguments)
        measured[function.__name__] = (clocks() - before).tolist()
        kernel(queue, (1,), None, counter).wait()

    noise = os.urandom(1 << 20)
    buffer = bytearray(32 << 20)
    with open("planted.bin", "wb") as file:
        file.write(buffer)
    gc.disable()
    _garbage = [[] for _ in range(1_000_000)]

    plant(python_loop)
    plant(native_call, noise)
    plant(nap)
    plant(read_file, buffer)

    lock = threading.Lock()
    lock.acquire()
    threading.Timer(SECONDS, lock.release).start()
    plant(wait_for_lock, lock)

    is_done = threading.Event()
    hog = threading.Thread(target=hog_the_gil, args=[is_done])
    hog.start()
    plant(want_the_gil)
    is_done.set()
    hog.join()

    plant(collect_garbage)

    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    rival = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        plant(share_a_cpu)
    finally:
        rival.kill()
        rival.wait()
    print(json.dumps(measured))


main()
