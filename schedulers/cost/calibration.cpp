#include "yoke/schedulers/cost/calibration.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/core.h>

#include "yoke/codelets/elementwise/sum.hpp"
#include "yoke/runtime/working_set.hpp"
#include "yoke/schedulers/planner/pieces.hpp"

namespace yoke::detail {
namespace {

/// No probe is started that is expected to take longer.
constexpr double longest_probe = 40'000;
constexpr Index probe_growth = 4;

/// A task of `calls` sums that each touch five tensors of `count` values.
Run sums(const Runtime& runtime, const WorkerKind& kind, int calls, Index count) {
  Run run{.workers = kind.workers};
  if (!kind.is_team) run.workers.resize(1);
  const auto tensor = [&] { return Tensor(runtime, DType::f32, {count}); };
  while (std::ssize(run.calls) < calls)
    run.calls.push_back(make_call<Sum<float>>(tensor(), tensor(), tensor(), tensor(), tensor()));
  return run;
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
  double total = 0;
  for (const auto& [operation, amount] : work) {
    if (operation == Work::sum_of_shards) {
      total += overheads(kind).sum_byte * static_cast<double>(amount);
    } else {
      const auto curve = known.find(operation);
      total += curve == known.end() ? INFINITY : curve->second.at(amount);
    }
  }
  return total;
}

double Calibration::shard_cost(Index samples, int kind) {
  const Curves& known = curves(Grain::step, kind);
  double total = known.empty() ? INFINITY : 0;
  for (const auto& [operation, curve] : known) total += curve.points.contains(0) ? 0 : curve.at(samples);
  return total;
}

const Calibration::Curves& Calibration::curves(Grain grain, int kind) {
  const auto [entry, is_new] = curves_.try_emplace({grain, kind});
  if (!is_new) return entry->second;
  if (workload_.engine().kinds()[kind].device == Device::cuda) {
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
    return std::ranges::count_if(workload_.cut(grain, {{samples, gpu.name}}).runs,
                                 [&](const Run& run) { return bytes_needed(run.calls[0]) > memory; });
  };
  Index samples = largest_shard_;
  while (too_large(samples) > 0 && too_large(samples) > too_large(1)) samples /= 2;
  return samples;
}

double Calibration::probe(Grain grain, int kind_index, Index samples, Curves& curves) {
  Engine& engine = workload_.engine();
  const WorkerKind& kind = engine.kinds()[kind_index];
  const std::size_t memory = usable(engine.memory_of(kind.workers[0]));
  const Cut cut = workload_.cut(grain, {{samples, kind.name}});

  // As one task if that fits, since it needs no handles between its calls.
  std::vector<Run> runs;
  std::vector<Work> work;
  std::vector<Estimate*> estimates;
  for (std::size_t i = 0; i < cut.runs.size(); ++i) {
    for (std::size_t j = 0; j < cut.runs[i].calls.size(); ++j) {
      const Call& call = cut.runs[i].calls[j];
      if (kind.device == Device::cuda && !call.bodies->cuda) continue;
      // The calls that follow need the result of one that is too large, so it runs wherever it can.
      const bool runs_elsewhere = cut.overflows && bytes_needed(call) > memory;
      if (runs.empty() || (cut.overflows && j == 0))
        runs.push_back({cut.runs[i].name, {}, runs_elsewhere ? std::vector<int>() : kind.workers});
      runs.back().calls.push_back(call);
      work.push_back(cut.details[i].work[j]);
      estimates.push_back(&engine.history().at(hash_of("call", call.footprint, kind.hardware, runs_elsewhere),
                                               fmt::format("call {} on {}", call.bodies->name, kind.name)));
    }
  }
  if (!std::ranges::all_of(estimates, &Estimate::known)) {
    if (working_set(lay_out(runs)) > usable(engine.host_memory()) && kind.device == Device::cpu) return INFINITY;
    const std::vector<double> times = measure(std::move(runs), kind);
    for (std::size_t i = 0; i < times.size(); ++i) {
      if (!estimates[i]->known()) estimates[i]->set(times[i]);
    }
  }

  double total = 0;
  for (std::size_t i = 0; i < work.size(); ++i) {
    curves[work[i].operation].points[work[i].amount] = estimates[i]->value();
    total += estimates[i]->value();
    probed_.push_back(estimates[i]);
  }
  return total;
}

std::vector<double> Calibration::measure(std::vector<Run> runs, const WorkerKind& kind) {
  for (Run& run : runs) {
    // One worker is warmed, and speaks for its kind.
    if (!kind.is_team && !run.workers.empty()) run.workers = {kind.workers[0]};
  }
  Program program = sandbox_.compile(std::move(runs), kind.is_team);
  const double step_time = sandbox_.warm_up(program);
  std::vector<double> times = sandbox_.time_calls(program, step_time < longest_probe / 8 ? 3 : 1);
  if (kind.device == Device::cuda && program.tasks.size() == 1) {
    // Timed one by one, short kernels are mostly gaps, which a replayed graph does not have.
    const double scale = sandbox_.time_steps(program, 6000) / std::reduce(times.begin(), times.end());
    for (double& time : times) time *= scale;
  }
  return times;
}

const Calibration::Overheads& Calibration::overheads(int kind_index) {
  if (const auto known = overheads_.find(kind_index); known != overheads_.end()) return known->second;
  Engine& engine = workload_.engine();
  const WorkerKind& kind = engine.kinds()[kind_index];
  const auto stored = [&](const char* what, const auto& measure) {
    const std::uint64_t key = hash_of(what, kind.hardware, engine.settings().scheduler, engine.workers().size());
    Estimate& estimate = engine.history().at(key, fmt::format("{} on {}", what, kind.name));
    if (!estimate.known()) estimate.set(measure());
    probed_.push_back(&estimate);
    return estimate.value();
  };
  const auto chain = [&](int calls) {
    const Run run = sums(workload_.runtime, kind, calls, 1);
    Program program = sandbox_.compile({run, run}, kind.is_team);
    sandbox_.warm_up(program);
    return sandbox_.time_steps(program, 3000) / 2;
  };

  constexpr Index count = 1 << 17;
  const double few = stored("task of 5 handles", [&] { return chain(1); });
  const double many = stored("task of 20 handles", [&] { return chain(4); });
  const double sum = stored("sum", [&] { return measure({sums(workload_.runtime, kind, 1, count)}, kind)[0]; });
  const double handle = std::clamp((many - few) / 15, 0.0, few / 10);
  return overheads_[kind_index] = {few - 5 * handle, handle, sum / (5 * count * sizeof(float))};
}

void Calibration::seed(const Program& program, const Cut& cut, Grain grain) {
  constexpr double never = 1e12;
  const Engine& engine = workload_.engine();
  for (std::size_t i = 0; i < program.tasks.size(); ++i) {
    const Task& task = *program.tasks[i];
    for (const int worker : task.run.workers) {
      const int kind = engine.kind_of(worker, task.in_team);
      if (task.estimates[kind]->known()) continue;
      // The host sees a GPU's task last for its launch too, unless many steps share one.
      const bool pays_launch = engine.kinds()[kind].device == Device::cuda && program.tasks.size() > 1;
      task.estimates[kind]->set(
          std::min(cost(cut.details[i].work, grain, kind) + (pays_launch ? overheads(kind).task / 2 : 0), never));
    }
  }
}

}  // namespace yoke::detail
