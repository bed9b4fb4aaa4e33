"""Compares scheduling policies in virtual time, and scales a GPT to four described GPUs."""

import json
import os
import subprocess
from pathlib import Path

from model_files import ROOT, model_path
from timing import PROGRAMS, print_table

POLICIES = ["dmda", "dmdas", "heteroprio", "heft", "lookahead"]
MIXED = "--dtype bf16 --optimizer adamw"
SMALL_GPU = "--set gpu.gflops.f32=4000 --set gpu.memory_gb_per_s=400"
# The machine, the model, what the table calls the case, and its flags.
CASES = [
    ("h100", "two_conv", "256, automatic", "--batch 256"),
    ("h100", "resnet9", "256, layer grain", "--batch 256 --grain layer --shards 1"),
    ("h100", "basic_cnn", "64, layer grain, 4 shards", "--batch 64 --grain layer --shards 4"),
    ("h100", "two_conv", "256, automatic, small GPU", f"--batch 256 {SMALL_GPU}"),
    ("h100", "two_conv", "256, layer grain, 8 shards, small GPU", f"--batch 256 --grain layer --shards 8 {SMALL_GPU}"),
    ("h100", "gpt2_large", "4, automatic, 10 GiB", f"--batch 4 {MIXED} --set gpu.memory_gib=10"),
    (
        "laptop",
        "mlp",
        "256, layer grain, 4 shards, 1 GB/s",
        "--batch 256 --grain layer --shards 4 --set host_link.gb_per_s=1",
    ),
    ("laptop", "gpt", "32, layer grain, 2 shards", "--batch 32 --grain layer --shards 2"),
    ("four_gpus", "gpt2", "64, automatic", f"--batch 64 {MIXED}"),
    ("four_gpus", "resnet9", "512, layer grain, 4 shards", "--batch 512 --grain layer --shards 4"),
]


def machine_path(name: str) -> Path:
    return ROOT / "examples/machines" / f"{name}.json"


def step_us(machine: Path, model: str, flags: str, policy: str = "dmda") -> float:
    output = subprocess.run(
        [PROGRAMS / "yoke", "simulate", model_path(model), "--machine", machine, "--json", *flags.split()],
        env=os.environ | {"STARPU_SCHED": policy, "YOKE_PLUGINS": str(PROGRAMS / "../lib/libheft.so")},
        stdout=subprocess.PIPE,
        stderr=None if os.environ.get("YOKE_BENCH_VERBOSE") else subprocess.DEVNULL,
        check=True,
    ).stdout
    return float(json.loads(output)["step_us"])


def policy_row(case: tuple[str, str, str, str]) -> list[str]:
    machine, model, title, flags = case
    dmda, *others = (step_us(machine_path(machine), model, flags, name) for name in POLICIES)
    return [f"`{machine}`", f"`{model}` {title}", f"{dmda:,.0f}", *(f"{time / dmda:.2f}" for time in others)]


def run() -> None:
    header = ["Machine (simulated)", "Model, batch and plan", "`dmda` µs", *(f"`{name}`" for name in POLICIES[1:])]
    print_table(header, map(policy_row, CASES))

    times = {
        gpus: step_us(machine_path("four_gpus"), "gpt2", f"--batch {16 * gpus} {MIXED} --set gpu.count={gpus}")
        for gpus in (1, 2, 4)
    }
    rows = ([str(gpus), f"{time / 1e3:.1f}", f"{times[1] / time:.0%}"] for gpus, time in times.items())
    print_table(["GPUs (simulated)", "ms per step", "Of perfect scaling"], rows)
