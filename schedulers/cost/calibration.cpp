#include "yoke/schedulers/cost/calibration.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>

#include <fmt/core.h>

#include "yoke/runtime/working_set.hpp"
#include "yoke/schedulers/cost/distinct_calls.hpp"

namespace yoke::detail {
namespace {

/// No probe is started that is expected to take longer.
constexpr double longest_probe = 40'000;
constexpr Index probe_growth = 4;

/// One task needs no handles between its calls, and a GPU replays it as one graph.
std::vector<Run> as_one_task(std::vector<Run> runs) {
  std::vector<Run> one(1);
  for (Run& run : runs) std::ranges::move(run.calls, std::back_inserter(one[0].calls));
  return one;
}

/// StarPU can evict only between tasks.
std::vector<Run> as_single_calls(const std::vector<Run>& runs) {
  std::vector<Run> singles;
  for (const Run& run : runs) {
    for (const Call& call : run.calls) singles.push_back({call.label, {call}});
  }
  return singles;
}

}  // namespace

double Calibration::Curve::at(Index samples) const {
  const auto above = points.lower_bound(samples);
  if (above != points.end()) {
    if (above->first == samples) return above->second;
    // Below the smallest probe, all but the cost of starting a kernel is taken to scale.
    const auto [x0, y0] = above == points.begin() ? std::pair(Index{0}, std::min(above->second, 2.0))
                                                  : std::pair<Index, double>(*std::prev(above));
    return std::lerp(y0, above->second, static_cast<double>(samples - x0) / static_cast<double>(above->first - x0));
  }
  const auto [x1, y1] = *points.rbegin();
  const double mean = y1 / static_cast<double>(x1);
  double slope = mean;
  if (points.size() > 1) {
    const auto [x0, y0] = *std::next(points.rbegin());
    slope = std::clamp((y1 - y0) / static_cast<double>(x1 - x0), mean / 2, mean);  // two noisy points say little
  }
  return y1 + slope * static_cast<double>(samples - x1);
}

double Calibration::cost(std::span<const Work> work, Grain grain, int kind) {
  const Curves& known = curves(grain, kind);
  const bool is_gpu = workload_.engine().kinds()[kind].device == Device::cuda;
  double total = 0;
  for (const Work& one : work) {
    if (is_gpu && !one.has_cuda_body) return INFINITY;
    const auto curve = known.find(one.operation);
    const double alone = curve == known.end() ? estimate(one, kind) : curve->second.at(one.samples);
    total += std::max(alone * crowding_of(kind), one.is_streamed ? streaming_time(one.bytes, kind) : 0);
  }
  return total;
}

/// A probe runs on one core and finds its operands in the cache, which can make it several times too quick.
double Calibration::streaming_time(std::size_t bytes, int kind_index) {
  const WorkerKind& kind = workload_.engine().kinds()[kind_index];
  if (kind.is_team || workload_.engine().is_gpu(kind.workers[0])) return 0;
  Estimate& time = stored("streamed byte", kind.workers.size(), kind_index);
  if (!time.known()) time.set(timer_.time_streamed_byte(kind));
  return static_cast<double>(bytes) * time.value();
}

void Calibration::set_crowding(double factor) {
  crowding_ = factor;
  shard_costs_.clear();
}

double Calibration::crowding_of(int kind_index) const {
  const WorkerKind& kind = workload_.engine().kinds()[kind_index];
  return kind.device == Device::cpu && !kind.is_team && kind.workers.size() > 1 ? crowding_ : 1;
}

double Calibration::shard_cost(Index samples, int kind) {
  if (const auto total = shard_costs_.find({samples, kind}); total != shard_costs_.end()) return total->second;
  const Curves& known = curves(Grain::step, kind);
  double total = known.empty() ? INFINITY : 0;
  for (const auto& [operation, curve] : known) total += curve.points.contains(0) ? 0 : curve.at(samples);
  return shard_costs_[{samples, kind}] = total * crowding_of(kind);
}

const Calibration::Curves& Calibration::curves(Grain grain, int kind) {
  const auto [entry, is_new] = curves_.try_emplace({grain, kind});
  if (!is_new) return entry->second;
  if (workload_.engine().is_gpu(workload_.engine().kinds()[kind].workers[0])) {
    // A GPU needs a full batch to show its speed, and each further size would cost an algorithm search.
    probe(grain, kind, largest_shard_on(workload_.engine().kinds()[kind], grain), entry->second);
    return entry->second;
  }
  for (Index samples = 1;;) {
    const double time = probe(grain, kind, samples, entry->second);
    const Index next = std::min(samples * probe_growth, largest_shard_);
    if (next == samples || time * static_cast<double>(next) / static_cast<double>(samples) > longest_probe) break;
    samples = next;
  }
  return entry->second;
}

/// Halves the shard until no call is too large for the GPU, apart from those that even one sample makes too large.
Index Calibration::largest_shard_on(const WorkerKind& gpu, Grain grain) const {
  const std::size_t memory = usable(workload_.engine().memory_of(gpu.workers[0]));
  const auto too_large = [&](Index samples) {
    const std::vector<Run> whole = as_one_task(workload_.cut(grain, {{samples, gpu.name}}).runs);
    return std::ranges::count_if(whole[0].calls, [&](const Call& call) { return bytes_needed(call) > memory; });
  };
  Index samples = largest_shard_;
  while (too_large(samples) > 0 && too_large(samples) > too_large(1)) samples /= 2;
  return samples;
}

/// Adds one size to the curves. Returns the part of the probe's time that grows with its samples, or infinity if it
/// does not fit in memory.
double Calibration::probe(Grain grain, int kind_index, Index samples, Curves& curves) {
  const Engine& engine = workload_.engine();
  const WorkerKind& kind = engine.kinds()[kind_index];
  const Cut cut = workload_.cut(grain, {{samples, kind.name}});
  const auto is_too_large = [&](const Call& call) {
    return cut.overflows() && bytes_needed(call) > usable(engine.memory_of(kind.workers[0]));
  };
  const auto for_each_call = [&](const auto& visit) {
    for (std::size_t i = 0; i < cut.runs.size(); ++i) {
      for (std::size_t j = 0; j < cut.runs[i].calls.size(); ++j) {
        if (has_body(cut.runs[i].calls[j], kind.device)) visit(cut.runs[i].calls[j], cut.work[i][j]);
      }
    }
  };

  std::unordered_map<std::uint64_t, Estimate*> times;  // by footprint
  for_each_call([&](const Call& call, const Work&) {
    if (times.contains(call.footprint)) return;
    times[call.footprint] =
        &stored(fmt::format("call {}", call.bodies->name), hash_of(call.footprint, is_too_large(call)), kind_index);
  });
  if (!std::ranges::all_of(times, [](const auto& time) { return time.second->known(); })) {
    std::vector<Run> runs =
        distinct_calls(cut.overflows() ? as_single_calls(cut.runs) : as_one_task(cut.runs), [&](const Call& call) {
          return has_body(call, kind.device) && !is_too_large(call) && !is_hopeless(call, kind_index);
        });
    if (kind.device == Device::cpu && working_set(lay_out(runs)) > usable(engine.host_memory())) return INFINITY;
    const std::vector<double> measured = timer_.time_calls(runs, kind);
    auto time = measured.begin();
    for (const Run& run : runs) {
      for (const Call& call : run.calls) {
        if (Estimate& kept = *times[call.footprint]; !kept.known() && !std::isnan(*time)) kept.set(*time);
        ++time;
      }
    }
  }

  std::unordered_set<const Estimate*> counted;
  double total = 0;
  for_each_call([&](const Call& call, const Work& work) {
    Estimate& time = *times[call.footprint];
    if (!time.known()) time.set(estimate(work, kind_index));
    curves[work.operation].points[work.samples] = time.value();
    if (work.samples > 0 && counted.insert(&time).second) total += time.value();
  });
  return total;
}

/// Whether the call's flops alone would keep a core for longer than a whole probe may last.
bool Calibration::is_hopeless(const Call& call, int kind) {
  constexpr double slowest_core = 5e3;  // flops per microsecond; spares small networks the timing of a product
  return workload_.engine().kinds()[kind].device == Device::cpu && call.flops > longest_probe * slowest_core &&
         estimate({.flops = call.flops}, kind) > longest_probe;
}

/// The roofline. On a GPU it serves only sums and calls that run elsewhere, so there it ignores the flops.
double Calibration::estimate(const Work& work, int kind_index) {
  const WorkerKind& kind = workload_.engine().kinds()[kind_index];
  if (work.flops > 0 && kind.device == Device::cpu && !flop_times_.contains(kind_index)) {
    Estimate& time = stored("flop", 0, kind_index);
    if (!time.known()) time.set(timer_.time_flop(kind));
    flop_times_[kind_index] = time.value();
  }
  const double arithmetic = flop_times_.contains(kind_index) ? work.flops * flop_times_[kind_index] : 0;
  return overheads(kind_index).call +
         std::max(arithmetic, static_cast<double>(work.bytes) * overheads(kind_index).byte);
}

Estimate& Calibration::stored(std::string_view what, std::uint64_t key, int kind_index) {
  const WorkerKind& kind = workload_.engine().kinds()[kind_index];
  Estimate& time =
      workload_.engine().history().at(hash_of(what, key, kind.hardware), fmt::format("{} on {}", what, kind.name));
  used_.insert(&time);
  return time;
}

const Overheads& Calibration::overheads(int kind) {
  if (const auto known = overheads_.find(kind); known != overheads_.end()) return known->second;
  const Engine& engine = workload_.engine();
  const std::uint64_t machine = hash_of(engine.settings().scheduler, engine.workers().size());
  const std::array<std::pair<double Overheads::*, Estimate*>, 4> parts{
      {{&Overheads::task, &stored("task", machine, kind)},
       {&Overheads::handle, &stored("handle", machine, kind)},
       {&Overheads::call, &stored("call", machine, kind)},
       {&Overheads::byte, &stored("byte", machine, kind)}}};
  if (!std::ranges::all_of(parts, [](const auto& part) { return part.second->known(); })) {
    const Overheads measured = timer_.time_overheads(engine.kinds()[kind]);
    for (const auto& [member, time] : parts) time->set(measured.*member);
  }
  Overheads& result = overheads_[kind];
  for (const auto& [member, time] : parts) result.*member = time->value();
  return result;
}

void Calibration::seed(const Program& program, const Cut& cut) {
  constexpr double never = 1e12;
  const Engine& engine = workload_.engine();
  for (std::size_t i = 0; i < program.tasks.size(); ++i) {
    Task& task = *program.tasks[i];
    for (const int worker : task.run.workers) {
      const int kind = engine.kind_of(worker, task.in_team);
      // The host sees a GPU's task last for its launch too, unless many steps share one.
      const bool pays_launch = engine.kinds()[kind].device == Device::cuda && program.tasks.size() > 1;
      const double launch = pays_launch ? overheads(kind).task / 2 : 0;
      task.overheads[kind] = overheads(kind).of_task(task.layout.buffers.size()) - launch;
      if (!task.estimates[kind]->known())
        task.estimates[kind]->set(std::min(cost(cut.work[i], cut.grain, kind) + launch, never));
    }
  }
}

}  // namespace yoke::detail
