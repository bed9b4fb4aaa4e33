"""The whole basic_cnn process under each setting of devices and grain: its time, its memory and its loss curve."""

import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from timing import DEVICE_SETTINGS, PROGRAMS, print_table


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def run_program(name: str, variables: Mapping[str, str]) -> Run:
    start = time.perf_counter()
    with subprocess.Popen(
        [PROGRAMS / name], env=os.environ | dict(variables), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise RuntimeError(f"{name} failed: {output}")
    return Run(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6, output)


def rows(cache: str, grain: str, reference: list[float]) -> Iterator[list[str]]:
    """The first run's losses are left in `reference`, and all are compared with them."""
    settings = {
        (devices, grain): variables
        | {"YOKE_GRAIN": grain, "YOKE_STATS": "1", "STARPU_SCHED": "dmda", "YOKE_CACHE": f"{cache}/{devices}-{grain}"}
        for devices, variables in DEVICE_SETTINGS.items()
    }
    rounds = [{key: run_program("basic_cnn", variables) for key, variables in settings.items()} for _ in range(6)]
    for key, variables in settings.items():
        first, *later = (runs[key] for runs in rounds)
        losses = [float(loss) for loss in re.findall(r"Loss: ([\d.]+)", later[-1].output)]
        reference[:] = reference or losses
        tasks = re.findall(r"^(?!calibration)\S.*? +(cpu|cuda)\S*(?: x\d+)? +(\d+) ", later[-1].output, re.MULTILINE)
        empty = run_program("bench_empty_runtime", variables)
        yield [
            *key,
            f"{statistics.median(run.seconds for run in later):.2f}",
            f"{first.seconds:.2f}",
            f"{max(run.megabytes for run in [first, *later]) - empty.megabytes:.0f}",
            f"{losses[-1]:.6f}, {re.findall(r'Accuracy: ([0-9.]+)', later[-1].output)[-1]}",
            f"{max(abs(a - b) for a, b in zip(losses, reference, strict=True)):.0e}",
            " / ".join(str(sum(int(count) for on, count in tasks if on == device)) for device in ("cpu", "cuda")),
        ]


def run() -> None:
    header = ["Devices", "Grain", "Seconds", "First run", "MB over an empty Runtime", "Last loss, accuracy"]
    with tempfile.TemporaryDirectory() as cache:
        reference: list[float] = []
        all_rows = (row for grain in ("auto", "layer") for row in rows(cache, grain, reference))
        print_table([*header, "Largest loss difference", "Tasks on CPU / GPU"], all_rows)
