"""llama_client.py SCENARIO SERVER ARGUMENT...: starts llama-server on loopback, sends it requests and stops it.

It prints a JSON object with each request's name, the server's own timings, and the client's.
"""

import http.client
import itertools
import json
import os
import random
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

HOST = "127.0.0.1"
Json = dict[str, Any]


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind((HOST, 0))
        return int(listener.getsockname()[1])


PORT = free_port()
results: Json = {}


def send(method: str, path: str, body: Json | None = None) -> http.client.HTTPResponse:
    connection = http.client.HTTPConnection(HOST, PORT, timeout=300)
    connection.request(method, path, json.dumps(body) if body else None)
    return connection.getresponse()


def wait_until_ready(server: subprocess.Popen[bytes]) -> None:
    while server.poll() is None:
        try:
            if send("GET", "/health").status == 200:
                return
        except OSError:
            pass
        time.sleep(0.05)
    sys.exit("the server ended")


def text(seed: int, length: int) -> str:
    """The test models have no token for a word, so each letter becomes one."""
    return "".join(random.Random(seed).choices("abcdefgh", k=length))


def complete(
    name: str,
    prompt: str | list[int],
    tokens: int,
    started: threading.Event | None = None,
    **more: Any,
) -> None:
    body: Json = {"prompt": prompt, "n_predict": tokens, "stream": True, "ignore_eos": True}
    # The server holds back a token that is only a part of a character, so those are banned.
    body |= {"temperature": 0, "logit_bias": [[token, False] for token in range(131, 259)]}
    began = time.monotonic_ns()
    result: Json = {"content": "", "token_ns": []}
    for line in send("POST", "/completion", body | more):
        if not line.startswith(b"data: "):
            continue
        message = json.loads(line[6:])
        result["content"] += message["content"]
        if message["stop"]:
            result |= {"timings": message["timings"], "slot": message["id_slot"]}
        else:
            result["token_ns"].append(time.monotonic_ns() - began)
            if started:
                started.set()
    results[name] = result


def in_turn() -> None:
    """One slot is reused, with all, a part and none of the prompt in its cache."""
    complete("cold", text(1, 150), 6)
    complete("cached", text(1, 150), 5)
    complete("longer", text(1, 150) + text(2, 20), 4, n_probs=2)
    complete("one token", text(3, 30), 1)
    complete("grammar", text(4, 10), 3, grammar="root ::= [a-z]+")
    complete("ids", [1, 300, 301, 302], 7)


def overlapping() -> None:
    """With two slots, a long prompt interrupts a stream, and a third request has to queue."""
    streaming = threading.Event()
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(complete, "stream", text(1, 10), 1500, streaming)]
        streaming.wait(300)
        futures.append(pool.submit(complete, "long", text(2, 900), 600))
        # A third request must not overtake that one, and must find both slots taken.
        while not all(slot["is_processing"] for slot in json.load(send("GET", "/slots"))):
            if "long" in results:
                break
        futures.append(pool.submit(complete, "queued", text(3, 20), 5))
        for future in futures:
            future.result()


def single() -> None:
    complete("only", text(1, 40), 48, temperature=0.5, seed=1)


def choices() -> None:
    complete("both", text(1, 40), 8, n_cmpl=2)


def on_request() -> None:
    """Completes a prompt each time that the test asks, as `crates/cli/tests/cli/standby` describes."""
    for number in itertools.count():
        while not os.path.exists(f"ask-{number}"):
            if os.path.exists("stop"):
                return
            time.sleep(0.01)
        complete(str(number), text(number, 20 + number), 4 + number)
        open(f"answered-{number}", "w").close()


SCENARIOS: dict[str, Callable[[], None]] = {
    scenario.__name__: scenario for scenario in (in_turn, overlapping, single, choices, on_request)
}


def main() -> None:
    command = [*sys.argv[2:], "--host", HOST, "--port", str(PORT), "--slots"]
    with subprocess.Popen(command, stdout=sys.stderr) as server:
        try:
            wait_until_ready(server)
            SCENARIOS[sys.argv[1]]()
        finally:
            server.terminate()
    print(json.dumps(results))


main()
