#include "yoke/experiments/simulate/simulate.hpp"

#include <algorithm>

#include "yoke/experiments/simulate/random_step.hpp"
#include "yoke/runtime/simulation/virtual_run.hpp"
#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/schedulers/cost/described_timer.hpp"
#include "yoke/schedulers/planner/planner.hpp"
#include "yoke/schedulers/task_names.hpp"

namespace yoke::detail {
namespace {

// Data settles in the first steps. The last is not counted either, since no next one competes with it.
constexpr int first_counted = 4, counted_steps = 6, steps = first_counted + counted_steps + 1;

/// All the cores work on the host's state at once, and share the memory's bandwidth.
double time_of(const Call& call, const Run& run, const WorkerKind& kind, const DescribedTimer& timer) {
  const bool is_streamed = kind.device == Device::cpu && (run.group == offloaded_update || run.group == working_copy);
  return std::max(timer.time_of(call, kind),
                  is_streamed ? static_cast<double>(bytes_touched(call)) * timer.streamed_byte_us(kind) : 0);
}

/// The planner extrapolates from its probes. A real training then learns its tasks' times, which here are known.
void set_true_times(const Program& program, const Engine& engine, const DescribedTimer& timer) {
  for (const auto& task : program.tasks) {
    for (std::size_t kind = 0; kind < engine.kinds().size(); ++kind) {
      double time = 0;
      for (const Call& call : task->run.calls) time += time_of(call, task->run, engine.kinds()[kind], timer);
      task->estimates[kind]->set(time);
      task->overheads[kind] = timer.overheads_of(engine.kinds()[kind]).of_task(task->layout.buffers.size());
    }
  }
}

void summarise(const VirtualRun::Outcome& outcome, const Program& program, const Engine& engine,
               const DescribedTimer& timer, Simulation& result) {
  constexpr int before = first_counted - 1, last = before + counted_steps;
  const int all_steps = counted_steps * outcome.steps[0][0].steps;
  result.step_us = (outcome.steps[last].back().end - outcome.steps[before].back().end) / all_steps;
  result.bytes_moved = (outcome.bytes_moved[last] - outcome.bytes_moved[before]) / all_steps;
  for (const Worker& worker : engine.workers()) result.loads.push_back({worker});
  double busy_us = 0, timed_us = 0;
  for (const auto& step : std::span(outcome.steps).subspan(first_counted, counted_steps)) {
    for (const TaskEvent& event : step) {
      const Task& task = *program.tasks[event.position];
      const WorkerKind& kind = engine.kinds()[engine.kind_of(event.worker, task.in_team)];
      result.loads[event.worker].tasks += 1;
      for (const Call& call : task.run.calls) {
        const double time = time_of(call, task.run, kind, timer);
        result.loads[event.worker].busy_us += time;
        busy_us += time;
        timed_us += timer.has_timing(call, kind) ? time : 0;
      }
    }
  }
  for (Simulation::Load& load : result.loads) load.tasks /= counted_steps, load.busy_us /= counted_steps;
  result.timed_share = busy_us > 0 ? timed_us / busy_us : 0;
}

void write_trace(const VirtualRun::Outcome& outcome, const Program& program, const Engine& engine) {
  const double origin = now();
  Trace::describe(engine.workers(), false);
  std::vector<TaskEvent> events;
  for (const auto& step : outcome.steps) events.insert(events.end(), step.begin(), step.end());
  std::ranges::stable_sort(events, {}, &TaskEvent::end);
  for (TaskEvent& event : events) {
    for (double* time : {&event.ready, &event.taken, &event.start, &event.end, &event.released}) *time += origin;
    Trace::add(*program.tasks[event.position], event);
  }
  for (TransferEvent copy : outcome.transfers) {
    copy.start += origin, copy.end += origin;
    Trace::add(copy);
  }
  Trace::flush();
}

}  // namespace

double Simulation::tasks_on(Device device) const {
  double total = 0;
  for (const Load& load : loads) total += load.worker.device == device ? std::round(load.tasks * counted_steps) : 0;
  return total / counted_steps;
}

Simulation simulate(const CalibrationJob& job, const DescribedMachine& machine) {
  require_simulator();
  const std::shared_ptr<Engine> engine = Engine::acquire(machine);
  Trace::open(engine->settings().trace);
  const TrainingStep step = random_step(Runtime(), job);
  const Workload workload = step.workload();
  DescribedTimer timer(machine);
  Planner planner(workload, step.feed.batch(), PlanSettings(job.plan), 0, &timer);
  Execution execution(engine, Devices::all);
  const Program program = planner.compile(execution, step.feed.batch());
  set_true_times(program, *engine, timer);

  Simulation result{step.feed.batch(), planner.plan(), engine->settings().scheduler};
  const int repeats = program.tasks.size() == 1 ? result.plan.steps_per_task : 1;
  const VirtualRun::Outcome outcome = run_virtually({*engine, program, steps, repeats});

  summarise(outcome, program, *engine, timer, result);
  if (Trace::active()) write_trace(outcome, program, *engine);
  return result;
}

}  // namespace yoke::detail
