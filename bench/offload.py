"""Models larger than a limit on the GPU's memory: Yoke beside DeepSpeed's ZeRO-Offload and FSDP2, and beside itself."""

import os
import resource
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import torch
from child import Child, close_all, progress
from public_models import Block
from real_models import RATE, InYoke, case_of
from timing import draw_chart, interleaved, print_table, timer_of
from torch.distributed import fsdp

LIMIT_MIB = 10_153  # what DeepSpeed takes for gpt2_large at a batch of 4
Variables = dict[str, str] | None
Contender = tuple[Callable[[], object], dict[str, str]]


def host_mib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


class Offloading(InYoke):
    def peaks(self) -> tuple[float, float]:
        """The MiB that training adds on the GPU and on the host."""
        torch.cuda.mem_get_info()  # which makes the context
        before = host_mib()
        return self.start_and_peak()[1], host_mib() - before

    def task_counts(self) -> str:
        tasks = self.trainer.stats()["tasks"]
        return f"{tasks['cpu']:,} / {tasks['cuda']:,}"


class Peer(ABC):
    """The batch stays on the GPU."""

    def __init__(self, name: str) -> None:
        self.case = case_of(name)

    @abstractmethod
    def prepare(self) -> Callable[[torch.Tensor, torch.Tensor], None]:
        """Returns a training step."""

    def peaks(self) -> tuple[float, float]:
        store = torch.distributed.FileStore(tempfile.mkstemp()[1], 1)
        torch.distributed.init_process_group("cuda:nccl,cpu:gloo", store=store, rank=0, world_size=1)
        torch.cuda.mem_get_info()
        before = host_mib()
        self.step = partial(self.prepare(), self.case.x.cuda(), self.case.labels.cuda())
        self.run(3)
        # Their allocator keeps what it has had, so this counts only what their tensors need.
        torch.cuda.reset_peak_memory_stats()
        self.run(1)
        return torch.cuda.max_memory_allocated() / 2**20, host_mib() - before

    def run(self, count: int) -> None:
        for _ in range(count):
            self.step()
        torch.cuda.synchronize()

    def time(self, seconds: float) -> float:
        return timer_of(self.run)(seconds)

    def task_counts(self) -> str:
        return ""


class InDeepSpeed(Peer):
    def prepare(self) -> Callable[[torch.Tensor, torch.Tensor], None]:
        os.environ.update(DS_SKIP_CUDA_CHECK="1", RANK="0", LOCAL_RANK="0", WORLD_SIZE="1")
        import deepspeed

        config = {
            "train_micro_batch_size_per_gpu": len(self.case.x),
            "bf16": {"enabled": True},
            "gradient_clipping": 0,
            "optimizer": {"type": "AdamW", "params": {"lr": RATE}},
            "zero_optimization": {
                "stage": 2,
                "overlap_comm": True,
                "offload_optimizer": {"device": "cpu", "pin_memory": True},
            },
        }
        model = self.case.model
        engine = deepspeed.initialize(model=model, model_parameters=model.parameters(), config=config)[0]

        def step(x: torch.Tensor, labels: torch.Tensor) -> None:
            engine.backward(engine(x, labels))
            engine.step()

        return step


class InFsdp(Peer):
    def prepare(self) -> Callable[[torch.Tensor, torch.Tensor], None]:
        model = self.case.model
        for module in [*(module for module in model.modules() if isinstance(module, Block)), model]:
            fsdp.fully_shard(
                module, mp_policy=fsdp.MixedPrecisionPolicy(torch.bfloat16), offload_policy=fsdp.CPUOffloadPolicy()
            )
        optimizer = torch.optim.AdamW(model.parameters(), RATE, fused=True)

        def step(x: torch.Tensor, labels: torch.Tensor) -> None:
            optimizer.zero_grad()
            model(x, labels).backward()
            optimizer.step()

        return step


def in_yoke(name: str, limit: int | None, clip_norm: float | None = None, variables: Variables = None) -> Contender:
    limited = {"STARPU_LIMIT_CUDA_MEM": str(limit)} if limit else {}
    return partial(Offloading, name, "bf16", clip_norm), limited | (variables or {})


def forced_sides(**variables: str) -> dict[str, Contender]:
    return {
        f"Yoke, updates {side}": in_yoke("gpt2_large 4", LIMIT_MIB, None, variables | {"YOKE_UPDATES": side})
        for side in ("auto", "cpu", "cuda")
    }


def against_no_limit(name: str, limit: int, clip_norm: float | None = None) -> dict[str, Contender]:
    """The one without a limit starts first, so that it plans for the whole GPU."""
    return {"Yoke, no limit": in_yoke(name, None, clip_norm), "Yoke": in_yoke(name, limit, clip_norm)}


COMPARISONS: dict[str, dict[str, Contender]] = {
    "peers": {
        "Yoke": in_yoke("gpt2_large 4", LIMIT_MIB),
        "DeepSpeed": (partial(InDeepSpeed, "gpt2_large 4"), {}),
        "FSDP2": (partial(InFsdp, "gpt2_large 4"), {}),
        **{f"Yoke, {limit} GiB": in_yoke("gpt2_large 4", limit * 1024) for limit in (5, 14)},
    },
    "sides": forced_sides(),
    "four_cores": forced_sides(STARPU_NCPU="4"),
    "large_batch": against_no_limit("gpt2_large 32", LIMIT_MIB),
    "clipping": against_no_limit("gpt2_large 32", LIMIT_MIB, 1.0),
    # It overflows even the whole GPU, so without a limit it would leave the other no room.
    "2.7b": dict(reversed(against_no_limit("gpt_2.7b 32", 12 * 1024).items())),
}


def compare(title: str, contenders: Mapping[str, Contender], chart_file: Path | None) -> None:
    children = {name: Child(*contender) for name, contender in contenders.items()}
    for child in children.values():
        child.ready()
    peaks = {}
    for name, child in children.items():
        peaks[name] = child("peaks")
        progress(f"{title}: {name} has started")
    times = interleaved({name: child.timer() for name, child in children.items()}, 0.6)
    first = next(iter(times.values()))
    print_table(
        [title, "ms per step", "Time / the first's", "Peak GPU MiB", "Peak host MiB", "CPU / GPU tasks"],
        (
            [name, f"{time / 1e3:,.1f}", f"{time / first:.2f}", *(f"{peak:,.0f}" for peak in peaks[name])]
            + [children[name]("task_counts")]
            for name, time in times.items()
        ),
    )
    close_all(children.values())
    if chart_file:
        speeds: dict[str, dict[float, float]] = {}
        for name, time in times.items():
            speeds.setdefault(name.split(",")[0], {})[round(peaks[name][0] / 1024, 1)] = 1e6 / time
        draw_chart(
            "GPT-2 large, at 4 × 1,024 tokens a step", "steps per second", speeds, chart_file, "peak GPU memory, GiB"
        )


def run(names: Sequence[str], chart_file: Path | None) -> None:
    for name in names or COMPARISONS:
        compare(name, COMPARISONS[name], chart_file if name == "peers" else None)
