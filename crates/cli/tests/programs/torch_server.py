"""A PyTorch server with a forked worker. Each multiplies N + 1 matrices for request N.

Requests come as `crates/cli/tests/cli/standby` describes. The answers are printed at the end. The
file `callbacks-N` says whether PyTorch had a callback to run during request N.
"""

import ctypes
import itertools
import multiprocessing
import time
from multiprocessing.connection import Connection
from pathlib import Path

import torch


def has_callbacks() -> bool:
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib/libtorch_cpu.so"))
    has_global_callbacks = library._ZN2at18hasGlobalCallbacksEv
    has_global_callbacks.restype = ctypes.c_bool
    return bool(has_global_callbacks())


def answer(number: int) -> float:
    matrix = torch.arange(16.0).reshape(4, 4) / 30
    product = matrix
    for _ in range(number + 1):
        product = torch.mm(product, matrix)
    # The sampler is sure to see this line.
    time.sleep(0.3)
    return float(product.sum())


def work(requests: Connection) -> None:
    while True:
        requests.send((answer(requests.recv()), has_callbacks()))


def main() -> None:
    torch.set_num_threads(1)
    to_worker, to_server = multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(target=work, args=[to_server], daemon=True).start()
    for number in itertools.count():
        while not Path(f"ask-{number}").exists():
            if Path("stop").exists():
                return
            time.sleep(0.01)
        to_worker.send(number)
        own_answer = answer(number)
        workers_answer, worker_has_callbacks = to_worker.recv()
        print(own_answer, workers_answer)
        Path(f"callbacks-{number}").write_text(f"{has_callbacks()} {worker_has_callbacks}")
        Path(f"answered-{number}").touch()


main()
