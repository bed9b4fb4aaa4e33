"""Times Yoke beside its peers and prints Markdown tables. Each time is the median of five interleaved timings."""

import argparse
from pathlib import Path

import memory
import planner
import policies
import predictions
import process
import ranks
import search
import simulated
from timing import DEVICE_SETTINGS
from workloads import NEIGHBOURS, WORKLOADS

PLANNER_WORKLOADS = "basic_cnn:10 basic_cnn:1024 two_conv:20 two_conv:256 big_image:64"
POLICY_WORKLOADS = "basic_cnn:10 mlp:1 two_conv:20 two_conv:256 lstm:64 big_image:64 resnet9:256"
SMALL_GPU_CASES = [("two_conv", 256, 8), ("two_conv", 1024, 8), ("basic_cnn", 1024, 8), ("basic_cnn", 1024, 2)]
SUITES = [
    "process",
    "devices",
    "small-gpu",
    "cores",
    "busy",
    "policies",
    "policies-shards",
    "simulated",
    "predictions",
    "memory",
    "search",
    "ranks",
    "streaming",
    "fine-tuning",
    "transfer",
    "models",
    "curves",
    "offload",
    "peers",
    "neighbours",
]


def workloads(text: str) -> list[tuple[str, int]]:
    return [(name, int(batch)) for name, batch in (item.split(":") for item in text.split())]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; by default peers")
    parser.add_argument("--workloads", type=workloads, help='such as "basic_cnn:10 two_conv:256"')
    parser.add_argument("--models", nargs="+", default=[], help="for that suite, such as resnet50 gpt2")
    parser.add_argument("--comparisons", nargs="+", default=[], help="for offload, such as peers sides clipping")
    parser.add_argument(
        "--compiled", action="store_true", help="add torch.compile to the GPU peers, which takes minutes"
    )
    parser.add_argument(
        "--by-hand", nargs="*", choices=DEVICE_SETTINGS, help="the device settings on which to try plans by hand"
    )
    parser.add_argument("--device", choices=["cpu", "gpu"], help="compare with the peers on this one alone")
    parser.add_argument("--chart", type=Path, help="an SVG file for the comparison with the peers")
    parser.add_argument(
        "--out", type=Path, default=Path("predictions"), help="the folder for that suite's measurements"
    )
    options = parser.parse_args()
    suites = options.suites or ["peers"]
    if unknown := set(suites) - set(SUITES):
        parser.error(f"no suite is called {', '.join(unknown)}")

    if "process" in suites:
        process.run()
    if "devices" in suites:
        by_hand = list(DEVICE_SETTINGS)[-1:] if options.by_hand is None else options.by_hand
        planner.run_devices(options.workloads or workloads(PLANNER_WORKLOADS), by_hand)
    if "small-gpu" in suites:
        planner.run_small_gpu([(*item, 8) for item in options.workloads] if options.workloads else SMALL_GPU_CASES)
    if "cores" in suites:
        planner.run_cores()
    if "busy" in suites:
        planner.run_busy(options.workloads or workloads("basic_cnn:64 " + PLANNER_WORKLOADS))
    if "policies" in suites:
        policies.run(options.workloads or workloads(POLICY_WORKLOADS))
    if "policies-shards" in suites:
        policies.run_with_shards()
    for suite, module in {"simulated": simulated, "memory": memory, "search": search, "ranks": ranks}.items():
        if suite in suites:
            module.run()
    if "predictions" in suites:
        predictions.run(options.out)
    if "streaming" in suites:
        import streaming  # late, since it needs NumPy and Pillow

        streaming.run()
    if "transfer" in suites:
        import transfer

        transfer.run()
    if "models" in suites:
        import real_models

        devices = [options.device] if options.device else list(DEVICE_SETTINGS)
        real_models.run(options.models, devices, options.compiled, options.chart)
    if "fine-tuning" in suites:
        import fine_tuning

        fine_tuning.run(options.compiled)
    if "offload" in suites:
        import offload

        offload.run(options.comparisons, options.chart)
    if "curves" in suites:
        import curves

        curves.run()
    for suite, known in {"peers": WORKLOADS, "neighbours": NEIGHBOURS}.items():
        if suite in suites:
            import peers  # last, since a child's peak memory starts from its parent's

            chosen = [item for item in known if not options.workloads or (item.model, item.batch) in options.workloads]
            peers.run(chosen, options.device, options.compiled, options.chart if suite == "peers" else None)


if __name__ == "__main__":
    main()
