"""resnet9's peak of GPU memory beside PyTorch's, as the driver counts it."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from timing import GPU_ONLY, HAS_GPU, Yoke, await_exits, print_table

T = TypeVar("T")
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


def beside_pytorch(cache: str) -> None:
    def train() -> None:
        stepped(Yoke("resnet9", 256, GPU_ONLY | {"YOKE_CACHE": cache}, "tf32"))

    def peer() -> None:
        subprocess.run(
            [sys.executable, "-c", PYTORCH_STEPS], cwd=Path(__file__).parent, check=True, capture_output=True
        )

    runs = {"Yoke, first run": train, "Yoke, later runs": train, "PyTorch, eager, without cuDNN's search": peer}
    print_table(["resnet9 256", "Peak GPU MiB"], ([name, f"{with_peak(runs[name])[1]:,}"] for name in runs))


def run() -> None:
    if not HAS_GPU:
        raise SystemExit("the suite memory needs a GPU")
    with tempfile.TemporaryDirectory() as empty_cache:
        beside_pytorch(empty_cache)
        await_exits()
