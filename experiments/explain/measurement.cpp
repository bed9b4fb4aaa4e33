#include "yoke/experiments/explain/measurement.hpp"

#include <fmt/core.h>

#include "yoke/experiments/audit/dry_run.hpp"
#include "yoke/experiments/report/statistics.hpp"
#include "yoke/runtime/support/scoped_variables.hpp"
#include "yoke/runtime/support/stopwatch.hpp"

namespace yoke::detail {

std::string Arrangement::setting() const {
  std::vector<std::string> unset, set;
  for (const auto& [variable, value] : variables) {
    value.empty() ? unset.push_back("-u " + variable) : set.push_back(fmt::format("{}={}", variable, value));
  }
  if (!unset.empty()) set.insert(set.begin(), "env " + join(unset, " "));
  return join(set, " ");
}

namespace {

constexpr int rounds = 5;
constexpr double round_duration = 40'000;
constexpr Index most_tasks_in_round = 20'000;

void summarise(std::vector<Timeline> timelines, const Program& program, Measurement& result) {
  const double per_step = 1.0 / static_cast<double>(result.steps);
  Timeline all{timelines[0].workers};
  std::vector<double> task_times;
  for (Timeline& timeline : timelines) {
    result.split.add(split_time(timeline), per_step);
    for (const TransferEvent& copy : timeline.transfers) result.bytes_per_step += copy.bytes * per_step;
    std::ranges::move(timeline.tasks, std::back_inserter(all.tasks));
    std::ranges::copy(timeline.transfers, std::back_inserter(all.transfers));
  }
  for (const TaskEvent& task : all.tasks) {
    task_times.push_back(task.end - task.start);
    result.mean_task += task_times.back() / all.tasks.size();
  }
  result.median_task = median_and_range(task_times).value;
  result.tasks_per_step = all.tasks.size() * per_step;
  result.bound = lower_bound(all);
  result.graph = {program, all};
}

}  // namespace

Measurement measure(const Arrangement& arrangement, const Architecture& architecture, Precision precision, Index batch,
                    double earlier_start) {
  const Dataset data = random_batches(architecture, batch);
  ScopedVariables changed;
  for (const auto& [name, value] : arrangement.variables)
    value.empty() ? changed.unset(name.c_str()) : changed.set(name.c_str(), value);
  const Stopwatch clock;
  const Runtime runtime;
  const double done_earlier = runtime.has(Device::cuda) ? std::max(earlier_start - clock.microseconds(), 0.0) : 0;
  DryRun dry_run(Model(runtime, architecture, {precision}), data, {.batch = batch, .plan = arrangement.plan});
  const Engine::Awake awake(*runtime.engine());
  const Index chunk = dry_run.plan().steps_per_task;
  double step_time = dry_run.warm_up();
  if (chunk > 1) step_time = dry_run.run(chunk) / chunk;
  Measurement result{arrangement, dry_run.plan(), done_earlier + clock.microseconds()};

  const Index most_steps = chunk * std::max<Index>(most_tasks_in_round / std::ssize(dry_run.program().tasks), 2);
  const Index steps = std::min(dry_run.steps_lasting(round_duration, step_time), most_steps);
  Trace::Recording recording(runtime);
  std::vector<double> step_times;
  std::vector<Timeline> timelines;
  for (int round = 0; round < rounds; ++round) {
    step_times.push_back(dry_run.run(steps) / steps);
    timelines.push_back(recording.take());
    result.mean_step += step_times.back() / rounds;
  }
  result.total = done_earlier + clock.microseconds();
  result.steps = rounds * steps;
  const auto [median, low, high] = median_and_range(step_times);
  result.step = {median, low, high};

  dry_run.run(3 * chunk);
  result.sample = recording.take();
  result.placement = dry_run.placement();
  summarise(std::move(timelines), dry_run.program(), result);
  return result;
}

}  // namespace yoke::detail
