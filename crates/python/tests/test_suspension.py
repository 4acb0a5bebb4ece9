"""A span gets the kernels that its own task launches. Each kernel is named after the spans that should get it."""

import asyncio
import contextlib
import ctypes
import sys
import threading

import devprof
import pytest

# The stand-in for CUDA keeps only the address of a kernel's name.
NAMES: dict[str, bytes] = {}


def launch(name: str) -> None:
    words = [b"program", b"launch", NAMES.setdefault(name, name.encode()), b"0", b"sync"]
    ctypes.CDLL("libprogram.so").run(len(words), (ctypes.c_char_p * (len(words) + 1))(*words))


@contextlib.contextmanager
def charging(tmp_path, counts: dict[str, int]):
    with devprof.record(tmp_path / "t") as recording:
        yield
    report = recording.report()
    assert {row.name: row["count"] for row in report.ranges} == counts
    for row in report.ranges:
        own = [kernel.total_ns for kernel in report.kernels if row.name in kernel.name.split()]
        assert own and row.device_ns == sum(own), report
    assert report.capture.warnings == [] and sys.getprofile() is None


def test_tasks_that_take_turns(tmp_path):
    async def turns(name):
        for _ in range(3):
            launch(f"{name} all")
            await asyncio.sleep(0)

    async def stated(name):
        with devprof.span(name):
            await turns(name)

    async def serve():
        await asyncio.gather(
            stated("a"), stated("a"), stated("b"), devprof.span("c")(turns)("c"), turns("none")
        )

    with charging(tmp_path, {"all": 1, "a": 2, "b": 1, "c": 1}), devprof.span("all"):
        asyncio.run(serve())


def test_a_span_that_a_helper_enters(tmp_path):
    class Timer:
        def start(self):
            self.span = devprof.span("timed")
            self.span.__enter__()

        def stop(self):
            self.span.__exit__(None, None, None)

    async def timed():
        timer = Timer()
        timer.start()
        await asyncio.sleep(0)
        launch("timed")
        timer.stop()

    async def other():
        launch("none")

    async def serve():
        await asyncio.gather(timed(), other())

    with charging(tmp_path, {"timed": 1}):
        asyncio.run(serve())


def test_generators_and_their_consumer(tmp_path):
    def stated():
        with devprof.span("stated"):
            launch("stated")
            yield
            launch("stated second")
            yield

    @devprof.span("decorated")
    def decorated():
        launch("decorated")
        yield
        launch("decorated second")
        yield
        launch("decorated")

    with charging(tmp_path, {"stated": 1, "decorated": 1, "second": 1}):
        first, second = stated(), decorated()
        next(first), next(second)
        launch("none")
        with devprof.span("second"):
            next(first), next(second)
            launch("second")
        first.close()
        thread = threading.Thread(target=list, args=(second,))
        thread.start(), thread.join()


@pytest.mark.parametrize("is_decorated", [False, True])
def test_a_stream_that_is_cancelled(tmp_path, is_decorated):
    async def stream():
        with contextlib.nullcontext() if is_decorated else devprof.span("stream"):
            try:
                launch("stream")
                yield
                await asyncio.Event().wait()
            finally:
                launch("stream")

    async def drain():
        async for _ in (devprof.span("stream")(stream) if is_decorated else stream)():
            launch("none")

    async def serve():
        task = asyncio.create_task(drain())
        await asyncio.sleep(0)
        launch("none")
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    with charging(tmp_path, {"stream": 1}):
        asyncio.run(serve())


def test_a_context_managers_span_covers_its_block(tmp_path):
    @contextlib.contextmanager
    def timed(name):
        with devprof.span(name):
            yield

    @contextlib.asynccontextmanager
    @devprof.span("session")
    async def session():
        yield

    async def request(stack):
        async with session():
            with timed("request"):
                await asyncio.sleep(0)
                launch("session request")
        stack.enter_context(devprof.span("lasting"))

    async def other():
        launch("none")

    async def serve(stack):
        await asyncio.gather(request(stack), other())

    counts = {"plain": 1, "session": 1, "request": 1, "lasting": 1}
    with charging(tmp_path, counts), contextlib.ExitStack() as stack:
        with timed("plain"):
            launch("plain")
        asyncio.run(serve(stack))
        launch("lasting")


def test_a_decorated_generator_behaves_as_it_did():
    @devprof.span
    def echo():
        try:
            yield (yield 1)
        except KeyError:
            return "caught"

    generator = echo()
    assert (next(generator), generator.send(2)) == (1, 2)
    with pytest.raises(StopIteration, match="caught"):
        generator.throw(KeyError())
