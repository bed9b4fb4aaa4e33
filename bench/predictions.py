"""Whether simulated steps take as long as real ones."""

import json
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import simulated
from child import progress
from model_files import model_path
from timing import PROGRAMS, Yoke, interleaved, print_table

H100_MULTIPROCESSORS = 132


@dataclass(frozen=True)
class Configuration:
    model: str
    batch: int
    layer_grain: bool = False
    multiprocessors: int | None = None
    memory_gib: int | None = None

    def title(self) -> str:
        remarks = {
            "layer grain": self.layer_grain,
            f"{self.multiprocessors} multiprocessors": self.multiprocessors,
            f"{self.memory_gib} GiB": self.memory_gib,
        }
        return ", ".join([f"`{self.model}` {self.batch:,}", *(remark for remark in remarks if remarks[remark])])

    def numbers(self) -> tuple[str, str]:
        return ("bf16", "adamw") if self.model.startswith("gpt") else ("f32", "sgd")

    def flags(self) -> str:
        dtype, optimizer = self.numbers()
        return (
            f"--batch {self.batch} --dtype {dtype} --optimizer {optimizer}"
            + " --grain layer --shards 1" * self.layer_grain
        )

    def real_us(self) -> float:
        variables = {"YOKE_GRAIN": "layer", "YOKE_SHARDS": "1"} if self.layer_grain else {}
        if self.multiprocessors:
            variables["YOKE_GPU_SMS"] = str(self.multiprocessors)
        if self.memory_gib:
            variables["STARPU_LIMIT_CUDA_MEM"] = str(self.memory_gib * 1024)
        dtype, optimizer = self.numbers()
        yoke = Yoke(self.model, self.batch, variables, dtype, optimizer=optimizer)
        time = interleaved({"real": yoke}, 1.0 if self.memory_gib else 0.15)["real"]
        progress(f"{self.title()} takes {time:,.0f} us with {yoke.plan}")
        return time

    def simulated_us(self, machine: Path) -> float:
        flags = self.flags()
        if self.multiprocessors:
            gpu, share = json.loads(machine.read_text())["gpu"], self.multiprocessors / H100_MULTIPROCESSORS
            flags += f" --set gpu.gflops.f32={gpu['gflops']['f32'] * share}"
            flags += f" --set gpu.memory_gb_per_s={gpu['memory_gb_per_s'] * share}"
        if self.memory_gib:
            flags += f" --set gpu.memory_gib={self.memory_gib}"
        return simulated.step_us(machine, self.model, flags)


CALIBRATED = [Configuration("two_conv", 256), Configuration("resnet9", 256), Configuration("gpt2", 8)]
TIMED = [
    *CALIBRATED,
    Configuration("resnet9", 256, layer_grain=True),
    Configuration("two_conv", 256, multiprocessors=8),
]
UNTIMED = [
    Configuration("two_conv", 1024),
    Configuration("resnet9_rgb", 128),
    Configuration("resnet9", 96, layer_grain=True),
    Configuration("gpt2_medium", 4),
    Configuration("gpt2_large", 4, memory_gib=10),
]


def describe(machine: Path) -> None:
    for one in CALIBRATED:
        command = [str(PROGRAMS / "yoke"), "calibrate", str(model_path(one.model)), *one.flags().split()]
        subprocess.run([*command, "--machine-out", str(machine)], stdout=subprocess.DEVNULL, check=True)
        progress(f"{one.title()} is calibrated")


def run(folder: Path) -> None:
    """What the folder holds is not measured again, so a machine without a GPU can do the simulating."""
    machine, measured = folder / "machine.json", folder / "steps.json"
    folder.mkdir(parents=True, exist_ok=True)
    if not machine.exists():
        describe(machine)
    real = json.loads(measured.read_text()) if measured.exists() else {}
    for one in TIMED + UNTIMED:
        if one.title() not in real:
            real[one.title()] = one.real_us()
            measured.write_text(json.dumps(real, indent=2))

    def rows() -> Iterator[list[str]]:
        for one in TIMED + UNTIMED:
            time, virtual = real[one.title()], one.simulated_us(machine)
            yield [
                one.title(),
                "yes" if one in TIMED else "no",
                f"{time:,.0f}",
                f"{virtual:,.0f}",
                f"{virtual / time - 1:+.0%}",
            ]

    print_table(["Model, batch and setting", "Shapes timed", "Real µs", "Simulated µs", "Error"], rows())
