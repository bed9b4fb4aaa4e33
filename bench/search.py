"""Many small trainings at once on the cores and the GPU, against each alone and against one run after another."""

import json
import os
import statistics
import subprocess
from collections.abc import Mapping

from model_files import model_path
from timing import DEVICE_SETTINGS, HAS_GPU, PROGRAMS, print_table

TRIALS = 64
EPOCHS = 10 if HAS_GPU else 1
TRAINING = [
    str(model_path("basic_cnn")),
    *f"--data synthetic:6000 --batch 10 --optimizer sgd --epochs {EPOCHS}".split(),
]
GRID = ["--grid", "lr=0.01,0.003,0.001,0.0003", "--grid", "seed=" + ",".join(map(str, range(TRIALS // 4)))]


def steps_per_second(arguments: list[str], variables: Mapping[str, str]) -> float:
    """Without the start of the process, which a search pays once and separate runs pay each time."""
    command = [str(PROGRAMS / "yoke"), *arguments, "--json"]
    result = subprocess.run(command, env=os.environ | dict(variables), capture_output=True, text=True)
    if result.returncode != 0:
        raise RuntimeError(f"yoke {arguments[0]} failed: {result.stderr}")
    report = json.loads(result.stdout)
    return float(report["steps"] / report["train_seconds"])


def run() -> None:
    runs = {f"search, {name}": (["search", *TRAINING, *GRID], variables) for name, variables in DEVICE_SETTINGS.items()}
    runs["one after another"] = (["train", *TRAINING], {})
    rounds = [{name: steps_per_second(*run) for name, run in runs.items()} for _ in range(5)]
    rates = {name: sorted(timings[name] for timings in rounds) for name in runs}
    median = {name: statistics.median(values) for name, values in rates.items()}
    print_table(
        [f"{TRIALS} x basic_cnn 10", "Steps per second", "Least to most", "Against one after another"],
        (
            [
                name,
                f"{rate:,.0f}",
                f"{rates[name][0]:,.0f} to {rates[name][-1]:,.0f}",
                f"{rate / median['one after another']:.1f}x",
            ]
            for name, rate in median.items()
        ),
    )
    if HAS_GPU:
        share = median["search, both"] / (median["search, cpu"] + median["search, gpu"])
        print(f"\nTogether they reach {share:.0%} of the sum of each alone.")
