#include "yoke/schedulers/planner/shared_plan.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"
#include "yoke/schedulers/planner/planner.hpp"

namespace yoke::detail {
namespace {

std::size_t handle_bytes_written(const Program& program) {
  std::set<const Storage*> seen;
  std::size_t bytes = 0;
  for (const auto& task : program.tasks) {
    for (const auto& [storage, access, travels] : task->layout.buffers) {
      if (access != Access::read && seen.insert(storage.get()).second) bytes += storage->bytes();
    }
  }
  return bytes;
}

/// Each worker has its own copy of a task's scratch memory, and together they may take half of a device's memory.
std::vector<int> workers_with_room(const Engine& engine, const std::vector<int>& workers, const Task& task) {
  const std::size_t scratch = task.layout.arena_bytes + task.workspace_bytes->value();
  std::map<unsigned, int> copies;
  std::vector<int> chosen;
  for (const int worker : workers) {
    const int count = ++copies[engine.workers()[worker].memory_node];
    if (count == 1 || count * scratch <= engine.memory_of(worker) / 2) chosen.push_back(worker);
  }
  return chosen;
}

}  // namespace

std::vector<int> with_one_stream(const std::vector<Worker>& workers, const std::vector<int>& allowed, int lane) {
  std::vector<int> chosen;
  std::map<unsigned, std::vector<int>> streams;  // by memory
  for (const int id : allowed)
    (workers[id].device == Device::cpu ? chosen : streams[workers[id].memory_node]).push_back(id);
  for (const auto& [memory, ids] : streams) chosen.push_back(ids[lane % ids.size()]);
  return chosen;
}

SharedPlan::SharedPlan(const Workload& example, Index batch, Index remainder, const PlanSettings& settings,
                       double trial_budget)
    : batch_(batch) {
  const Engine& engine = example.engine();
  Planner planner(example, batch, settings, trial_budget);
  plan_ = planner.plan();
  Execution execution(example.runtime.engine(), example.runtime.devices());
  for (const Index size : {batch, remainder}) {
    if (size == 0) continue;
    const Program program = planner.compile(execution, size);  // which seeds the models for every such program
    own_bytes_ += handle_bytes_written(program);
    if (program.tasks.size() > 1 || program.tasks[0]->in_team || plan_.memory) continue;

    const Task& task = *program.tasks[0];
    FreeTask& free = free_tasks_[size];
    free.workers =
        workers_with_room(engine, example.workers_named(scaled_shards(plan_.shards, size)[0].workers).ids, task);
    if (size == batch)
      streams_ = std::ranges::count(free.workers, Device::cuda, [&](int id) { return engine.workers()[id].device; });
    free.crowded_times = std::vector<Estimate>(task.estimates.size());
    for (std::size_t kind = 0; kind < task.estimates.size(); ++kind) {
      if (task.estimates[kind]->known()) free.crowded_times[kind].set(task.estimates[kind]->value());
    }
  }
  example.engine().profile().note("plan: " + plan_.settings());
}

Program SharedPlan::compile(const Workload& workload, Execution& execution, Index batch, Lane lane) {
  Cut cut = workload.cut(plan_.grain, scaled_shards(plan_.shards, batch));
  if (cut.overflows()) {
    const PlanOptions same{plan_.grain, plan_.shards_setting()};
    return Planner(workload, batch_, same, 0).compile(execution, batch);
  }
  const auto free = free_tasks_.find(batch);
  if (free != free_tasks_.end())
    cut.runs[0].workers = with_one_stream(execution.engine().workers(), free->second.workers, lane.number);
  Program program = execution.compile(std::move(cut.runs), cut.in_team);
  if (free != free_tasks_.end()) {
    program.tasks[0]->stream_sharers = lane.stream_sharers;
    std::ranges::transform(free->second.crowded_times, program.tasks[0]->estimates.begin(),
                           [](Estimate& time) { return &time; });
  }
  return program;
}

}  // namespace yoke::detail
