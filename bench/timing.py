"""Interleaved timing, and Yoke as one of the things that are timed."""

import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from model_files import ROOT, model_path

PROGRAMS = Path(os.environ.get("YOKE_PROGRAMS", ROOT / "build/bin"))
HAS_GPU = shutil.which("nvidia-smi") is not None and subprocess.run(["nvidia-smi"], capture_output=True).returncode == 0
CPU_ONLY, GPU_ONLY = {"STARPU_NCUDA": "0"}, {"STARPU_NCPU": "0"}
DEVICE_SETTINGS = {"cpu": CPU_ONLY, "gpu": GPU_ONLY, "both": {}} if HAS_GPU else {"cpu": CPU_ONLY}
SECONDS = 0.1
EXITING: list[subprocess.Popen[str]] = []

# Runs for about the given seconds and returns the microseconds per step.
Timer = Callable[[float], float]


def yoke_train(*arguments: object) -> Any:
    """The JSON of `yoke train`, whose progress goes to stderr."""
    command = [str(word) for word in (PROGRAMS / "yoke", "train", *arguments, "--json")]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def await_exits() -> None:
    while EXITING:
        EXITING.pop().wait()


def timings(timers: Mapping[str, Timer], seconds: float = SECONDS) -> dict[str, list[float]]:
    """Five timings of each, taken in turn after one that is dropped."""
    await_exits()
    times: dict[str, list[float]] = {name: [] for name in timers}
    for _ in range(6):
        for name, timer in timers.items():
            times[name].append(timer(seconds))
            time.sleep(0.02)  # OpenMP threads spin for a while after their work
    return {name: values[1:] for name, values in times.items()}


def interleaved(timers: Mapping[str, Timer], seconds: float = SECONDS) -> dict[str, float]:
    return {name: statistics.median(values) for name, values in timings(timers, seconds).items()}


def timer_of(run: Callable[[int], object], steps_per_call: int = 1) -> Timer:
    """`run(count)` makes that many calls and waits for them."""

    def timer(seconds: float) -> float:
        start, calls = time.perf_counter(), 0
        while time.perf_counter() - start < seconds:
            count = max(1, calls // 2)
            run(count)
            calls += count
        return (time.perf_counter() - start) / (calls * steps_per_call) * 1e6

    return timer


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header), flush=True)
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def draw_chart(title: str, axis: str, series: Mapping[str, Mapping[Any, float]], file: Path, x_axis: str = "") -> None:
    """Bars, or with an `x_axis` lines along it."""
    chart = json.dumps(
        {"title": title, "axis": axis, "series": series} | ({"x_axis": x_axis} if x_axis else {})
    ).encode()
    file.write_bytes(subprocess.run([PROGRAMS / "bench_chart"], input=chart, stdout=subprocess.PIPE, check=True).stdout)


class Yoke:
    """A training in a process of its own, which uses no CPU between timings.

    It plans in the background until it is first used. Call `ready` at once if it must calibrate on a quiet machine.
    """

    def __init__(
        self,
        model: str,
        batch: int,
        variables: Mapping[str, str],
        dtype: str = "f32",
        stored: str = "f32",
        cores: Sequence[int] = (),
        optimizer: str = "sgd",
    ) -> None:
        pin = ["taskset", "-c", ",".join(map(str, cores))] if cores else []
        await_exits()
        self.process = subprocess.Popen(
            [*pin, str(PROGRAMS / "bench_step"), str(model_path(model)), str(batch), dtype, stored, optimizer],
            env=os.environ | dict(variables),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if os.environ.get("YOKE_BENCH_VERBOSE") else subprocess.PIPE,
            text=True,
        )
        self.plan, self.planning_seconds = "", 0.0

    def ready(self) -> "Yoke":
        if not self.plan:
            plan, seconds = self.answer().split("\t")
            self.plan = plan.replace("YOKE_GRAIN=", "").replace("YOKE_SHARDS=", "")
            self.planning_seconds = float(seconds)
        return self

    def answer(self) -> str:
        assert self.process.stdout
        if line := self.process.stdout.readline():
            return line
        raise RuntimeError(f"bench_step failed: {self.process.communicate()[1]}")

    def ask(self, seconds: float) -> None:
        print(seconds, file=self.ready().process.stdin, flush=True)

    def __call__(self, seconds: float) -> float:
        self.ask(seconds)
        return float(self.answer())

    def losses(self, case: Path) -> list[float]:
        """Of three steps from the weights in a safetensors file, on the batch `x`, `y` in it."""
        print("losses", case, file=self.ready().process.stdin, flush=True)
        return [float(loss) for loss in self.answer().split()]

    def __del__(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()
        EXITING.append(self.process)  # waiting for each would cost half a second on a GPU


def all_ready(starting: Mapping[str, Yoke]) -> dict[str, Yoke]:
    return {name: yoke.ready() for name, yoke in starting.items()}


def short_timing(yoke: Yoke) -> float:
    return min(yoke(SECONDS / 4), yoke(SECONDS / 2))


def fastest(yokes: Mapping[str, Yoke], count: int) -> dict[str, Yoke]:
    """The `count` that are fastest in one short timing each."""
    times = {name: short_timing(yoke) for name, yoke in all_ready(yokes).items()}
    return {name: yokes[name] for name in sorted(times, key=times.__getitem__)[:count]}
