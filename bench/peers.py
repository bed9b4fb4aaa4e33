"""A training step of Yoke beside the fastest modes of PyTorch and JAX, on the same devices at the same precision."""

import os
import statistics
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax_peer
import torch
import torch_peer
from floor import floor
from safetensors.torch import save_file
from timing import CPU_ONLY, GPU_ONLY, HAS_GPU, SECONDS, Yoke, draw_chart, print_table, timings
from workloads import Workload

CHECK_RATE = 1e-3  # as in step.cpp
LOSS_TOLERANCE = {"f32": 1e-4, "tf32": 2e-3, "bf16": 2e-2}


def loss_difference(yoke: Yoke, case: torch_peer.Case, device: str) -> float:
    """The largest over three steps from the same weights, as a share of 1 + the peer's loss."""
    with tempfile.NamedTemporaryFile() as file:
        save_file(case.model.state_dict() | {"x": case.x, "y": case.y.int()}, file.name)
        ours = yoke.losses(Path(file.name))
    step = case.step(device, lr=CHECK_RATE)
    return max(abs(a - b) / (1 + abs(b)) for a, b in ((loss, float(step())) for loss in ours))


def compare(workload: Workload, device: str, bar: float, compiled: bool) -> tuple[float, list[str]]:
    on_cpu, case = device == "cpu", torch_peer.Case(workload)
    dtype, torch_device = ("f32", "cpu") if on_cpu else (workload.gpu_dtype, "cuda")
    yoke = Yoke(workload.model, workload.batch, CPU_ONLY if on_cpu else GPU_ONLY, dtype, workload.stored).ready()
    peers = torch_peer.cpu_modes(case) if on_cpu else torch_peer.gpu_modes(case, compiled)
    if jax_peer.suits(case):
        peers["JAX"] = jax_peer.timer(case, device)
    times = timings({"yoke": yoke} | peers, SECONDS if on_cpu else SECONDS / 2)

    medians = {mode: statistics.median(values) for mode, values in times.items()}
    fastest = min(peers, key=medians.__getitem__)
    ratio, difference = medians[fastest] / medians["yoke"], loss_difference(yoke, case, torch_device)

    def with_spread(mode: str) -> str:
        spread = (max(times[mode]) - min(times[mode])) / 2 / medians[mode]
        return f"{medians[mode]:,.{1 if medians[mode] < 100 else 0}f} ±{spread:.0%}"

    return ratio, [
        *(str(workload), device, with_spread("yoke"), f"{with_spread(fastest)}, {fastest}", f"{ratio:.2f}"),
        f"{bar:.2g}" + ("" if ratio >= bar else ", missed"),
        f"{floor(case, torch_device, dtype):,.1f}",
        f"{difference:.0e}" + ("" if difference <= LOSS_TOLERANCE[dtype] else ", WRONG"),
        yoke.plan,
    ]


def run(workloads: Sequence[Workload], only: str | None, compiled: bool, chart_file: Path | None) -> None:
    devices = [only] if only else ["gpu", "cpu"] if HAS_GPU else ["cpu"]
    if compiled and "gpu" in devices:
        torch_peer.compile_side_by_side(workloads)
    ratios: dict[str, dict[str, float]] = {device.upper(): {} for device in devices}
    wrong = []

    def rows() -> Iterator[list[str]]:
        for device in devices:
            for workload in workloads:
                if bar := workload.gpu_bar if device == "gpu" else workload.cpu_bar:
                    ratio, row = compare(workload, device, bar, compiled)
                    ratios[device.upper()][str(workload)] = round(ratio, 2)
                    wrong.extend([f"{workload} on the {device}"] if "WRONG" in row[-2] else [])
                    yield row

    header = ["Workload", "Device", "Yoke us", "Fastest peer us", "Peer / Yoke", "Bar", "Floor us"]
    print_table([*header, "Loss difference", "Plan"], rows())
    hardware = f"{torch.cuda.get_device_name() + ', ' if HAS_GPU else ''}{len(os.sched_getaffinity(0))} cores"
    caption = f"{hardware}, PyTorch {torch.__version__}: bench/run peers{' --compiled' if compiled else ''}"
    print(f"\n{caption}")
    if chart_file:
        draw_chart(
            "Small networks against the fastest mode of PyTorch or JAX", "peer's time / Yoke's", ratios, chart_file
        )
    if wrong:
        raise SystemExit(f"the loss differs from PyTorch's for {', '.join(wrong)}")
