"""A training step in each of PyTorch's modes. Run with workloads' names, it fills torch.compile's cache for them."""

import copy
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from timing import Timer, timer_of
from torch._inductor.runtime.cache_dir_utils import cache_dir
from torch_model import loss_of, make_model
from workloads import NEIGHBOURS, WORKLOADS, Workload

Step = Callable[[], object]
torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True


class Case:
    """A model's first weights and one batch."""

    def __init__(self, workload: Workload) -> None:
        torch.manual_seed(0)
        self.workload, self.model_file = workload, workload.model_file()
        self.model = make_model(self.model_file)
        shape = (workload.batch, *self.model_file["input"])
        self.x = torch.randint(256, shape, dtype=torch.uint8) if workload.stored == "u8" else torch.rand(shape) * 2 - 1
        self.y = torch.randint(10, (workload.batch,))

    def loss(self, model: torch.nn.Sequential, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=x.is_cuda and self.workload.gpu_dtype == "bf16"):
            return loss_of(self.model_file, model, x / 255 if x.dtype == torch.uint8 else x, y)

    def step(self, device: str, compiled: bool = False, lr: float = 1e-4) -> Callable[[], torch.Tensor]:
        model, x, y = copy.deepcopy(self.model).to(device), self.x.to(device), self.y.to(device)
        if any(layer.get("filters", 0) >= 16 for layer in self.model_file["layers"]):  # where it is the faster layout
            model, x = model.to(memory_format=torch.channels_last), x.contiguous(memory_format=torch.channels_last)
        optimizer = torch.optim.SGD(model.parameters(), lr=lr)
        forward = torch.compile(self.loss, dynamic=False) if compiled else self.loss

        def step() -> torch.Tensor:
            optimizer.zero_grad()
            loss = forward(model, x, y)
            loss.backward()
            optimizer.step()
            return loss.detach()

        return step

    def compiles(self) -> bool:
        """torch.compile does not take cuDNN's recurrent layers."""
        return not any(isinstance(module, torch.nn.RNNBase) for module in self.model.modules())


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
    """On the GPU, unless `threads` is given."""

    def run(count: int) -> None:
        if threads:
            torch.set_num_threads(threads)
        for _ in range(count):
            step()
        if not threads:
            torch.cuda.synchronize()

    return timer_of(run)


def cpu_modes(case: Case) -> dict[str, Timer]:
    step, cores = case.step("cpu"), len(os.sched_getaffinity(0))
    step()  # the first one loads libraries
    is_small = timer(step, cores)(0.05) < 20_000  # fewer threads can only win on a short step
    return {f"{n} threads": timer(step, n) for n in sorted({1, min(4, cores), cores} if is_small else {cores})}


def gpu_modes(case: Case, compiled: bool) -> dict[str, Timer]:
    torch.backends.cudnn.benchmark = True
    modes = {"eager": timer(case.step("cuda")), "graph": timer(captured(case.step("cuda")))}
    if compiled and case.compiles():
        torch.compiler.reset()
        modes["compiled graph"] = timer(captured(case.step("cuda", compiled=True)))
    return modes


def compile_side_by_side(workloads: Sequence[Workload]) -> None:
    """Takes a minute where one after another takes several."""
    marks = {str(workload): Path(cache_dir(), f"compiled {workload}") for workload in workloads}
    compilers = {name: subprocess.Popen([sys.executable, __file__, name]) for name in marks if not marks[name].exists()}
    for name, compiler in compilers.items():
        if compiler.wait() == 0:
            marks[name].touch()
    for choice in Path(cache_dir()).rglob("*.best_config") if compilers else ():
        choice.unlink()  # it was tuned on a crowded GPU


if __name__ == "__main__":
    for wanted in (Case(item) for item in WORKLOADS + NEIGHBOURS if str(item) in sys.argv[1:]):
        if wanted.compiles():
            wanted.step("cuda", compiled=True)()
