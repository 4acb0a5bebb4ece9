"""Keeps two threads in known places until a file called `stop` appears."""

import os
import threading
import time


class Worker:
    def wait(self, lock):
        lock.acquire()


def inner():
    while not os.path.exists("stop"): time.sleep(0.2)  # fmt: skip


def outer():
    inner()


held = threading.Lock()
held.acquire()
threading.Thread(target=Worker().wait, args=[held], daemon=True).start()
print(os.getpid(), flush=True)
outer()
