#include "yoke/experiments/simulate/describe_machine.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/core.h>

#include "yoke/experiments/simulate/random_step.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/machine.hpp"
#include "yoke/runtime/starpu/inventory.hpp"
#include "yoke/schedulers/cost/described_timer.hpp"
#include "yoke/schedulers/cost/distinct_calls.hpp"
#include "yoke/schedulers/cost/step_builder.hpp"
#include "yoke/schedulers/planner/planner.hpp"

namespace yoke::detail {
namespace {

constexpr double gibibyte = 1 << 30;

struct Total {
  double amount = 0, us = 0;

  void add(double more, double time) { amount += more, us += time; }
  double billions_per_second() const { return us > 0 ? amount / us / 1e3 : 0; }
};

/// Times calls on this machine, and keeps what it has seen.
class Recorder final : public Timer {
 public:
  explicit Recorder(const Runtime& runtime) : sandbox_(runtime), timer_(runtime, sandbox_) {}

  std::vector<double> time_calls(std::vector<Run> runs, const WorkerKind& kind) override {
    std::vector<double> times = timer_.time_calls(runs, kind);
    auto time = times.begin();
    for (const Run& run : runs) {
      for (const Call& call : run.calls) {
        const double us = *time++;
        if (std::isnan(us)) continue;
        auto& [total, load] = seen_[{kind.device, kind.is_team}][timing_key(call)];
        total.add(1, us);
        load = load_of(call);
      }
    }
    return times;
  }
  Overheads time_overheads(const WorkerKind& kind) override { return timer_.time_overheads(kind); }
  double time_flop(const WorkerKind& kind) override { return timer_.time_flop(kind); }
  double time_streamed_byte(const WorkerKind& cores) override { return timer_.time_streamed_byte(cores); }

  /// The rates are those that the timed calls reached together, or else those of a probe.
  void describe(const WorkerKind& kind, DescribedMachine::Processors& processors) {
    for (const auto& [key, seen] : seen_[{kind.device, kind.is_team}])
      (kind.is_team ? processors.team_timings : processors.timings)[key] = {seen.calls.us / seen.calls.amount,
                                                                            seen.load};
    if (kind.is_team) return;
    std::map<DType, Total> flops;
    Total bytes;  // of the calls that are bound by memory
    for (const auto& [us, load] : processors.timings | std::views::values)
      load.flops > 0 ? flops[load.arithmetic].add(load.flops, us) : bytes.add(load.bytes, us);
    const Overheads overheads = time_overheads(kind);
    processors.task_us = overheads.task;
    processors.handle_us = overheads.handle;
    processors.call_us = overheads.call;
    processors.memory_gb_per_s = std::max(bytes.billions_per_second(), 1e-3 / overheads.byte);
    if (kind.device == Device::cpu)
      processors.shared_gb_per_s = 1e-3 * static_cast<double>(kind.workers.size()) / time_streamed_byte(kind);
    for (const auto& [dtype, total] : flops) processors.gflops[dtype] = total.billions_per_second();
    if (!flops.contains(DType::f32)) processors.gflops[DType::f32] = 1e-3 / time_flop(kind);
  }

 private:
  struct Seen {
    Total calls;
    DescribedMachine::Load load;
  };

  Sandbox sandbox_;
  SandboxTimer timer_;
  std::map<std::pair<Device, bool>, std::map<std::string, Seen>> seen_;  // by device and being the team, then by call
};

/// Times the step at both grains: the whole batch, the plan's shards, and whatever the planner probes.
void time_step(const TrainingStep& step, Recorder& recorder) {
  const Workload workload = step.workload();
  const Engine& engine = workload.engine();
  const Plan plan = Planner(workload, step.feed.batch(), PlanSettings(step.options.plan), 0, &recorder).plan();
  std::set sizes{step.feed.batch()};
  for (const Plan::Shard& shard : plan.shards) sizes.insert(shard.samples);
  for (const Grain grain : {Grain::step, Grain::layer}) {
    for (const Index samples : sizes) {
      Calibration calibration(workload, recorder, samples);
      for (const int kind : workload.kinds()) calibration.cost({}, grain, kind);
    }
  }
  // A core's probes stop at small shards, and none holds the sums over shards.
  if (engine.smallest_gpu(Devices::all)) return;
  const Cut cut = workload.cut(plan.grain, plan.shards);
  recorder.time_calls(distinct_calls(cut.runs, [](const Call&) { return true; }),
                      engine.kinds()[engine.kind_of(0, cut.in_team)]);
}

/// The file has one speed for both directions, and for all GPUs.
void describe_links(const Runtime& runtime, DescribedMachine& machine) {
  const std::vector<Inventory::Link> links = take_inventory(runtime).links;
  const auto mean_of = [&](bool between_gpus) -> std::optional<DescribedMachine::Link> {
    DescribedMachine::Link sum;
    int count = 0;
    const auto is_gpu = [&](unsigned node) {
      return std::ranges::any_of(runtime.workers(), [&](const Worker& worker) {
        return worker.memory_node == node && worker.device == Device::cuda;
      });
    };
    for (const auto& [from, to, megabytes_per_second, latency_us] : links) {
      if (is_gpu(from) + is_gpu(to) != (between_gpus ? 2 : 1)) continue;
      sum.gb_per_s += megabytes_per_second / 1e3, sum.latency_us += latency_us, ++count;
    }
    if (count == 0) return std::nullopt;
    return DescribedMachine::Link{sum.gb_per_s / count, sum.latency_us / count + copy_overhead_us};
  };
  machine.host_link = mean_of(false).value_or(DescribedMachine::Link{});
  machine.peer_link = mean_of(true);
}

void keep_timings(const DescribedMachine& earlier, DescribedMachine& machine) {
  const auto hardware_of = [](const DescribedMachine& one) {
    return one.gpu.count > 0 ? fmt::format("{} with {}", one.cpu.name, one.gpu.name) : one.cpu.name;
  };
  if (hardware_of(earlier) != hardware_of(machine)) {
    throw InputError(fmt::format("--machine-out names a description of {}, and this is {}; name another file",
                                 hardware_of(earlier), hardware_of(machine)));
  }
  machine.note = earlier.note;
  machine.cpu.timings = earlier.cpu.timings;
  if (earlier.cpu.count == machine.cpu.count) machine.cpu.team_timings = earlier.cpu.team_timings;
  machine.gpu.timings = earlier.gpu.timings;
}

}  // namespace

DescribedMachine describe_this_machine(const CalibrationJob& job, const std::optional<DescribedMachine>& earlier) {
  const Runtime runtime({.cache = ""});  // a stored timing would keep its call from being run
  if (runtime.emulated()) throw InputError("emulated devices cannot be described; unset YOKE_EMULATE");
  if (!runtime.has(Device::cpu)) throw InputError("describing a machine needs a CPU worker; unset STARPU_NCPU");
  const Engine& engine = *runtime.engine();
  const Engine::Awake awake(*runtime.engine());
  DescribedMachine machine{
      .note = "Measured by yoke calibrate.",
      .cpu = {.name = cpu_model(), .memory_gib = static_cast<double>(engine.host_memory()) / gibibyte}};
  for (const WorkerKind& kind : engine.kinds()) {
    if (kind.is_team) continue;
    // A GPU's streams share one core.
    machine.cpu.count += kind.device == Device::cpu ? static_cast<int>(kind.workers.size()) : 1;
    if (kind.device == Device::cpu) continue;
    const std::string& name = engine.workers()[kind.workers[0]].hardware;
    if (machine.gpu.count++ > 0 && name != machine.gpu.name)
      throw InputError("a machine file holds GPUs of one model; choose them with STARPU_WORKERS_CUDAID");
    machine.gpu.name = name;
    machine.gpu.memory_gib = static_cast<double>(*engine.smallest_gpu(Devices::all)) / gibibyte;
  }
  describe_links(runtime, machine);
  if (earlier) keep_timings(*earlier, machine);

  const TrainingStep step = random_step(runtime, job);
  Recorder recorder(runtime);
  time_step(step, recorder);
  for (const WorkerKind& kind : engine.kinds())
    recorder.describe(kind, kind.device == Device::cuda ? machine.gpu : machine.cpu);
  return machine;
}

}  // namespace yoke::detail
