"""Public models in bf16 under AdamW: Yoke from Python beside compiled PyTorch, each in a process of its own."""

import os
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
import torch_peer
import yoke
from child import Child, close_all, progress
from public_models import LARGE_MODELS, MODELS, Case
from timing import CPU_ONLY, draw_chart, interleaved, print_table
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

PEERS = {"gpt2": "plain_gpt2"}  # which is faster in PyTorch
PEAK_FLOPS = 989e12  # of an H100 SXM, in dense bf16
RATE = 1e-4


def case_of(name: str) -> Case:
    torch.manual_seed(0)
    return (MODELS | LARGE_MODELS)[name]()


def with_peak_memory(work: Callable[[], float]) -> tuple[float, float]:
    """Its result, and the most MiB by which the GPU's free memory falls, the libraries' code included."""
    before = least = torch.cuda.mem_get_info()[0]
    done = threading.Event()

    def watch() -> None:
        nonlocal least
        while not done.wait(0.005):
            least = min(least, torch.cuda.mem_get_info()[0])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = work()
    finally:
        done.set()
        watcher.join()
    return result, float(before - least) / 2**20


class InYoke:
    """The batch is copied from the host at every step."""

    def __init__(self, name: str, dtype: str = "bf16", clip_norm: float | None = None) -> None:
        self.case, self.dtype, self.clip_norm = case_of(name), dtype, clip_norm
        self.optimizer = torch.optim.AdamW(self.case.model.parameters(), RATE)

    def start(self, further_steps: int = 1) -> float:
        """The seconds from the module to the end of its first step."""
        start = time.perf_counter()
        self.trainer = yoke.Trainer(self.case.model, self.optimizer, dtype=self.dtype, clip_norm=self.clip_norm)
        self.run(1)
        seconds = time.perf_counter() - start
        self.run(further_steps)
        return seconds

    def start_and_peak(self) -> tuple[float, float]:
        return with_peak_memory(partial(self.start, 6))

    def run(self, count: int) -> None:
        for _ in range(count):
            self.trainer.step(self.case.x, self.case.labels)
        self.wait()

    def wait(self) -> None:
        """A loss can be known before its backward pass has run, which would then slow the next contender."""
        self.trainer.stats()

    def time(self, seconds: float) -> float:
        """From one step's loss to a later one's. A batch is copied while the step before it runs, as in a training."""
        deadline = time.perf_counter() + seconds
        losses = [self.trainer.step(self.case.x, self.case.labels) for _ in range(2)]
        losses[0].item()
        start = time.perf_counter()
        while time.perf_counter() < deadline:
            losses.append(self.trainer.step(self.case.x, self.case.labels))
        losses[-1].item()
        elapsed = time.perf_counter() - start
        self.wait()
        return elapsed / (len(losses) - 1) * 1e6

    def stop(self) -> None:
        self.trainer.close()


class InPyTorch:
    """The batch stays on the device."""

    def __init__(self, name: str, device: str = "cuda") -> None:
        self.case, self.device = case_of(name), device

    def step(self, forward: Callable[..., torch.Tensor]) -> None:
        self.optimizer.zero_grad()
        with torch.autocast("cuda", torch.bfloat16, enabled=self.device == "cuda", cache_enabled=False):
            loss = forward(self.case.x, self.case.labels)
        loss.backward()
        self.optimizer.step()

    def start(self) -> None:
        case, torch.backends.cudnn.benchmark = self.case, True
        layout = torch.channels_last if case.x.dim() == 4 else torch.preserve_format
        case.model.to(self.device, memory_format=layout)
        case.x, case.labels = case.x.to(self.device, memory_format=layout), case.labels.to(self.device)
        self.optimizer = torch.optim.AdamW(case.model.parameters(), RATE, fused=True, capturable=self.device == "cuda")
        self.timer = torch_peer.timer(
            lambda: self.step(case.model), 0 if self.device == "cuda" else len(os.sched_getaffinity(0))
        )
        self.step(case.model)

    def peak_and_flops(self) -> tuple[float, float]:
        """The MiB of an eager step's tensors and of the libraries' code, and three times its forward pass's flops."""
        free = torch.cuda.mem_get_info()[0]
        self.start()
        torch.cuda.reset_peak_memory_stats()
        self.step(self.case.model)
        libraries = free - torch.cuda.mem_get_info()[0] - torch.cuda.memory_reserved()
        peak = (torch.cuda.max_memory_allocated() + libraries) / 2**20
        # The counter knows neither cuDNN's LSTM nor fused attention with fewer keys than queries, and it takes the
        # backward pass of a depthwise convolution for that of a full one.
        plain_lstm, plain_attention = torch.backends.cudnn.flags(enabled=self.compiles()), sdpa_kernel(SDPBackend.MATH)
        with FlopCounterMode(display=False) as counter, plain_lstm, plain_attention, torch.no_grad():
            self.case.model(self.case.x, self.case.labels)
        self.optimizer.zero_grad()
        torch.cuda.empty_cache()
        return peak, 3 * counter.get_total_flops()

    def compiles(self) -> bool:
        return not any(isinstance(module, torch.nn.RNNBase) for module in self.case.model.modules())

    def compile(self, compiled: bool) -> None:
        model = self.case.model
        self.forward = torch.compile(model, dynamic=False) if compiled and self.compiles() else model
        self.step(self.forward)
        self.optimizer.zero_grad()
        torch.cuda.empty_cache()

    def capture(self) -> None:
        self.timer = torch_peer.timer(torch_peer.captured(lambda: self.step(self.forward)))
        torch.cuda.empty_cache()

    def release(self) -> None:
        del self.timer
        self.optimizer.zero_grad()
        torch.cuda.empty_cache()

    def time(self, seconds: float) -> float:
        return self.timer(seconds)


@dataclass
class Peer:
    child: Child
    peak: float
    flops: float


def start_peers(names: Sequence[str], compiled: bool) -> dict[str, Peer]:
    """They search for cuDNN's algorithms one at a time, and compile side by side."""
    # Each would otherwise start a compiler process for every core.
    compilers = {"TORCHINDUCTOR_COMPILE_THREADS": str(max(2, len(os.sched_getaffinity(0)) // len(names)))}
    children = {name: Child(partial(InPyTorch, name), compilers) for name in names}
    peers = {}
    for child in children.values():
        child.ready()
    for name, child in children.items():
        peers[name] = Peer(child, *child("peak_and_flops"))
        progress(f"{name} has run in eager PyTorch")
    for child in children.values():
        child.send("compile", compiled)
    for name, child in children.items():
        child.receive()
        progress(f"{name} is ready in PyTorch")
    return peers


def on_gpu(names: Sequence[str], compiled: bool, chart_file: Path | None) -> None:
    caches = tempfile.TemporaryDirectory()
    # A first and a later run of each. They build their models now, and touch the GPU only in their turn.
    yokes = {
        name: [Child(partial(InYoke, name), {"YOKE_CACHE": f"{caches.name}/{name}"}) for _ in range(2)]
        for name in names
    }
    peers = start_peers(list(dict.fromkeys(PEERS.get(name, name) for name in names)), compiled)
    ratios: dict[str, float] = {}
    bars: dict[str, float] = {}

    def rows() -> Iterator[list[str]]:
        for name in names:
            peer = peers[PEERS.get(name, name)]
            first, later = (child.ready() for child in yokes[name])
            cold, cold_peak = first("start_and_peak")
            first("stop")
            first.close()
            warm, peak = later("start_and_peak")
            peer.child("capture")  # only now, since all the graphs together would not fit
            times = interleaved({"yoke": later.timer(), "peer": peer.child.timer()}, 0.25)
            peer.child("release")
            later.close()
            ratios[name], share = times["peer"] / times["yoke"], peer.flops / times["yoke"] * 1e6 / PEAK_FLOPS
            bars[f"{name}, at {share:.0%} of the GPU's peak"] = round(ratios[name], 2)
            yield [
                f"`{name}`",
                *(f"{time / 1e3:.2f}" for time in times.values()),
                f"{ratios[name]:.2f}",
                f"{share:.0%}",
                f"{cold:.1f} / {warm:.1f}",
                f"{cold_peak:,.0f} / {peak:,.0f}",
                f"{peer.peak:,.0f}",
            ]

    print_table(
        [
            "Model",
            "Yoke ms",
            "PyTorch ms",
            "PyTorch / Yoke",
            "Share of peak",
            "Start s, first / later",
            "Yoke MiB, first / later",
            "Eager MiB",
        ],
        rows(),
    )
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios.values()):.2f}")
    close_all([peer.child for peer in peers.values()])
    if chart_file:
        peer_name = "compiled PyTorch" if compiled else "PyTorch"
        draw_chart(f"Public models in bf16 against {peer_name}", "PyTorch's time / Yoke's", {"": bars}, chart_file)


def on_cores(names: Sequence[str]) -> None:
    def rows() -> Iterator[list[str]]:
        for name in names:
            children = {dtype: Child(partial(InYoke, name, dtype), CPU_ONLY) for dtype in ("f32", "bf16")}
            children["peer"] = Child(partial(InPyTorch, name, "cpu"))
            for child in children.values():
                child("start")
            times = interleaved({key: child.timer() for key, child in children.items()}, 0.25)
            close_all(children.values())
            yield [f"`{name}`", *(f"{time / 1e3:,.1f}" for time in times.values())]

    print_table(["Model", "Yoke f32 ms", "Yoke bf16 ms", "PyTorch f32 ms"], rows())


def run(names: Sequence[str], devices: Sequence[str], compiled: bool, chart_file: Path | None) -> None:
    if "gpu" in devices:
        on_gpu(names or list(MODELS), compiled, chart_file)
    if "cpu" in devices:
        on_cores(names or ["tiny_gpt", "bert_base"])
