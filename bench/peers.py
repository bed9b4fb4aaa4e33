"""A training step of Yoke beside PyTorch's fastest modes, on the same devices and at the same precision."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence

import torch
from timing import CPU_ONLY, GPU_ONLY, HAS_GPU, Timer, Yoke, interleaved, model_path, print_table
from torch_model import loss_of, make_model

Step = Callable[[], object]
CHANNELS_LAST = {"two_conv", "resnet9"}  # where that layout is PyTorch's faster one


def pytorch_step(name: str, batch: int, device: str, compiled: bool = False) -> Step:
    model_file = json.loads(model_path(name).read_text())
    model = make_model(model_file).to(device)
    x = torch.rand(batch, *model_file["input"], device=device) * 2 - 1
    targets = torch.randint(10, (batch,), device=device)
    if name in CHANNELS_LAST:
        model, x = model.to(memory_format=torch.channels_last), x.contiguous(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    forward = torch.compile(loss_of, dynamic=False) if compiled else loss_of

    def step() -> None:
        optimizer.zero_grad()
        forward(model_file, model, x, targets).backward()
        optimizer.step()

    return step


def captured(step: Step) -> Step:
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return lambda: (graph.replay(), step)  # the graph uses the step's tensors, so it must keep them alive


def timer(step: Step, threads: int = 0) -> Timer:
    def run(seconds: float) -> float:
        if threads:
            torch.set_num_threads(threads)
        start, steps = time.perf_counter(), 0
        while time.perf_counter() - start < seconds:
            count = max(1, steps // 2)
            for _ in range(count):
                step()
            steps += count
            if not threads:
                torch.cuda.synchronize()
        return (time.perf_counter() - start) / steps * 1e6

    return run


def cpu_peers(name: str, batch: int) -> dict[str, Timer]:
    step, cores = pytorch_step(name, batch, "cpu"), len(os.sched_getaffinity(0))
    step()  # the first one loads libraries
    is_small = timer(step, cores)(0.05) < 50_000  # fewer threads can only win on a short step
    return {f"{n} threads": timer(step, n) for n in sorted({1, min(4, cores), cores} if is_small else {cores})}


def gpu_peers(name: str, batch: int, compiled: bool) -> dict[str, Timer]:
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = torch.backends.cudnn.benchmark = True
    peers = {
        "eager": timer(pytorch_step(name, batch, "cuda")),
        "graph": timer(captured(pytorch_step(name, batch, "cuda"))),
    }
    if compiled and name != "lstm":  # torch.compile does not take cuDNN's recurrent layers
        torch.compiler.reset()
        peers["compiled graph"] = timer(captured(pytorch_step(name, batch, "cuda", compiled=True)))
    return peers


def rows(workloads: Sequence[tuple[str, int]], compiled: bool) -> Iterator[list[str]]:
    for name, batch in workloads:
        for device in ["cpu", "gpu"] if HAS_GPU else ["cpu"]:
            peers = cpu_peers(name, batch) if device == "cpu" else gpu_peers(name, batch, compiled)
            yoke = Yoke(name, batch, CPU_ONLY) if device == "cpu" else Yoke(name, batch, GPU_ONLY, "tf32")
            times = interleaved({"yoke": yoke.ready()} | peers)
            ours = times.pop("yoke")
            listed = ", ".join(f"{mode} {microseconds:,.0f}" for mode, microseconds in times.items())
            yield [f"{name} {batch}", device, f"{ours:,.1f}", yoke.plan, listed, f"{min(times.values()) / ours:.2f}x"]


def run(workloads: Sequence[tuple[str, int]], compiled: bool) -> None:
    header = ["Workload", "Device", "Yoke us", "Plan", f"PyTorch {torch.__version__} us", "Fastest peer / Yoke"]
    print_table(header, rows(workloads, compiled))
