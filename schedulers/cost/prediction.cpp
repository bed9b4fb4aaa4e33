#include "yoke/schedulers/cost/prediction.hpp"

#include <algorithm>

#include "yoke/runtime/working_set.hpp"
#include "yoke/schedulers/cost/step_builder.hpp"
#include "yoke/schedulers/cost/step_simulator.hpp"

namespace yoke::detail {
namespace {

/// The workers that may run a task of the cut and have the memory for it. A team's first worker stands for it.
std::vector<Candidate> candidates_for(const Cut& cut, std::size_t task, std::size_t bytes, const Engine& engine,
                                      Calibration& calibration) {
  std::vector<Candidate> candidates;
  std::map<int, double> time_on_kind;
  for (const int worker : cut.runs[task].workers) {
    if (bytes > engine.memory_of(worker)) continue;
    const int kind = engine.kind_of(worker, cut.in_team);
    const auto [time, is_first] = time_on_kind.try_emplace(kind);
    if (is_first) time->second = calibration.cost(cut.work[task], cut.grain, kind);
    if (is_first || !engine.kinds()[kind].is_team) candidates.push_back({worker, time->second});
  }
  return candidates;
}

}  // namespace

int steps_per_task(double step_us) {
  constexpr double shortest_task = 4000;  // makes the gap between tasks less than one percent
  return static_cast<int>(std::clamp(std::ceil(shortest_task / step_us), 1.0, 1000.0));
}

double predict_step(const Cut& cut, const Engine& engine, Calibration& calibration) {
  const std::vector<TaskLayout> layouts = lay_out(cut.runs);
  if (working_set(layouts) > engine.host_memory()) return INFINITY;

  StepBuilder builder;
  for (std::size_t task = 0; task < cut.runs.size(); ++task) {
    std::vector<Candidate> candidates = candidates_for(cut, task, layouts[task].bytes(), engine, calibration);
    for (Candidate& candidate : candidates) {
      const Overheads& overheads = calibration.overheads(engine.kind_of(candidate.worker, cut.in_team));
      const int repeats = cut.runs.size() == 1 ? steps_per_task(candidate.run_us) : 1;
      candidate.overhead_us = overheads.of_task(layouts[task].buffers.size()) / repeats;
    }
    builder.add(cut.runs[task], layouts[task], std::move(candidates));
  }
  const Step step = std::move(builder).build();
  return StepSimulator(step, engine.workers()).steady_step({}).time;
}

}  // namespace yoke::detail
