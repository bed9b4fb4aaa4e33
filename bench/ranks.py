"""Two ranks of one core each against one, exchanging their gradients over TCP on the loopback interface."""

import functools
import json
import os
import subprocess

from model_files import model_path
from timing import CPU_ONLY, PROGRAMS, interleaved, print_table

MPIRUN = "mpirun --allow-run-as-root --bind-to core --mca btl self,tcp --mca btl_tcp_if_include lo -n"
BATCH, STEPS = 256, 3


def step_time(ranks: int, _seconds: float) -> float:
    """The microseconds per step in a job's second epoch."""
    training = f"train {model_path('two_conv')} --data synthetic:{BATCH * STEPS} --batch {BATCH} --optimizer sgd"
    output = subprocess.check_output(
        [*MPIRUN.split(), str(ranks), PROGRAMS / "yoke", *training.split(), "--epochs", "2", "--json"],
        env=os.environ | CPU_ONLY | {"STARPU_NCPU": "1"},
        stderr=subprocess.DEVNULL,
    )
    return float(json.loads(output)["epochs"][1]["seconds"]) / STEPS * 1e6


def run() -> None:
    times = interleaved({str(ranks): functools.partial(step_time, ranks) for ranks in (1, 2)})
    rows = ([ranks, f"{time:,.0f}", f"{times['1'] / time:.2f}x"] for ranks, time in times.items())
    print_table(["One-core ranks", "two_conv 256 us", "Against one"], rows)
