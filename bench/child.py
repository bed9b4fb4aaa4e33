"""An object in a process of its own, so that it has its own CUDA context, threads and variables."""

import faulthandler
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Collection, Mapping
from multiprocessing.connection import Connection
from typing import Any

from timing import Timer

SECONDS_UNTIL_STUCK = 150
START = time.perf_counter()


def progress(text: str) -> None:
    print(f"[{time.perf_counter() - START:4.0f} s] {text}", file=sys.stderr, flush=True)


def serve(pipe: Connection, make: Callable[[], object], variables: Mapping[str, str]) -> None:
    os.environ.update(variables)
    served = make()
    pipe.send(None)
    while request := pipe.recv():
        faulthandler.dump_traceback_later(SECONDS_UNTIL_STUCK)
        pipe.send(getattr(served, request[0])(*request[1:]))
        faulthandler.cancel_dump_traceback_later()


class Child:
    """Starts in the background. A method that takes minutes prints where it is."""

    def __init__(self, make: Callable[[], object], variables: Mapping[str, str] | None = None) -> None:
        context = multiprocessing.get_context("spawn")  # neither CUDA nor PyTorch's thread pools survive a fork
        self._pipe, theirs = context.Pipe()
        # As a daemon it ends with the parent, which after another child's error would otherwise wait for it for ever.
        self._process = context.Process(target=serve, args=(theirs, make, variables or {}), daemon=True)
        self._process.start()
        self._is_ready = False
        theirs.close()

    def ready(self) -> "Child":
        if not self._is_ready:
            self._pipe.recv()
            self._is_ready = True
        return self

    def send(self, *request: object) -> None:
        self.ready()._pipe.send(request)

    def receive(self) -> Any:
        return self._pipe.recv()

    def __call__(self, *request: object) -> Any:
        self.send(*request)
        return self.receive()

    def timer(self) -> Timer:
        return lambda seconds: float(self("time", seconds))

    def close(self) -> None:
        close_all([self])


def close_all(children: Collection[Child]) -> None:
    """Side by side, since giving back pinned memory takes seconds."""
    for child in children:
        child.send()
    for child in children:
        child._process.join()
