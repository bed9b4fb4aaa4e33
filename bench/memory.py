"""GPU memory, as the driver counts it: a model larger than the GPU, and resnet9's peak beside PyTorch's."""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from timing import CPU_ONLY, GPU_ONLY, HAS_GPU, Yoke, await_exits, interleaved, print_table

T = TypeVar("T")
LIMIT_MIB = 256  # tall_dense has 192 MiB of parameters and 384 MiB of Adam's state
PYTORCH_STEPS = """
import torch_peer, workloads
step = torch_peer.Case(workloads.RESNET9).step("cuda")
print([step().item() for _ in range(30)][-1])
"""


def with_peak(action: Callable[[], T]) -> tuple[T, int]:
    """Also returns the most MiB by which the GPU's used memory rose meanwhile, sampled every 5 ms."""
    await_exits()
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.used", "--format=csv,noheader,nounits", "--loop-ms=5"]
    with subprocess.Popen(query, stdout=subprocess.PIPE, text=True) as sampler:
        assert sampler.stdout
        before = int(sampler.stdout.readline())
        try:
            result = action()
            time.sleep(0.05)
        finally:
            sampler.terminate()
        return result, max(int(line) for line in sampler.stdout) - before


def stepped(yoke: Yoke) -> Yoke:
    yoke(0.3)
    return yoke


def larger_than_the_gpu() -> None:
    limit = {"STARPU_LIMIT_CUDA_MEM": str(LIMIT_MIB)}
    settings = {"cpu": CPU_ONLY, "gpu, limited": GPU_ONLY | limit, "both, limited": limit, "gpu": GPU_ONLY}
    runs, peaks = {}, {}
    for name, variables in settings.items():
        runs[name], peaks[name] = with_peak(lambda: stepped(Yoke("tall_dense", 512, variables, optimizer="adam")))  # noqa: B023
    times = interleaved(runs)
    rows = ([name, f"{times[name]:,.0f}", runs[name].plan, f"{peaks[name]:,}"] for name in runs)
    print_table(["tall_dense 512, Adam", "us", "Plan", "Peak GPU MiB"], rows)
    _, context = with_peak(lambda: stepped(Yoke("mlp", 512, GPU_ONLY | limit)))
    print(f"\nThe limit is {LIMIT_MIB} MiB. A small model that also uses cuBLAS needs {context} MiB.")


def beside_pytorch() -> None:
    def train() -> None:
        stepped(Yoke("resnet9", 256, GPU_ONLY, "tf32"))

    def peer() -> None:
        subprocess.run(
            [sys.executable, "-c", PYTORCH_STEPS], cwd=Path(__file__).parent, check=True, capture_output=True
        )

    runs = {"Yoke, first run": train, "Yoke, later runs": train, "PyTorch, eager, without cuDNN's search": peer}
    print_table(["resnet9 256", "Peak GPU MiB"], ([name, f"{with_peak(runs[name])[1]:,}"] for name in runs))


def run() -> None:
    if not HAS_GPU:
        raise SystemExit("the suite memory needs a GPU")
    larger_than_the_gpu()
    beside_pytorch()
