#include "yoke/experiments/explain/lower_bound.hpp"

#include <cmath>
#include <map>
#include <ranges>

namespace yoke::detail {
namespace {

/// One task of a step, over all its runs.
struct TaskTimes {
  std::vector<std::size_t> awaited;
  std::map<int, double> on_worker;  ///< for each that may run it
  double least = INFINITY, steps = 0;
};
using Tasks = std::map<std::size_t, TaskTimes>;  // by position

TaskTimes times_of(const std::vector<const TaskEvent*>& runs, const std::vector<Worker>& workers) {
  std::map<int, std::pair<double, double>> totals;
  for (const TaskEvent* run : runs) {
    auto& [time, steps] = totals[run->worker];
    time += run->end - run->start;
    steps += run->steps;
  }
  TaskTimes task{runs.back()->awaited};
  std::map<unsigned, double> in_memory;  // whose workers are equally fast
  for (const auto& [worker, total] : totals) {
    double& least = in_memory.try_emplace(workers[worker].memory_node, INFINITY).first->second;
    task.on_worker[worker] = least = std::min(least, total.first / total.second);
    task.steps += total.second;
  }
  const double least_measured = std::ranges::min(std::views::values(in_memory));
  for (const auto& [worker, predicted] : runs.back()->predicted) {
    const auto measured = in_memory.find(workers[worker].memory_node);
    task.on_worker[worker] = measured != in_memory.end() ? measured->second
                             : std::isnan(predicted)     ? least_measured
                                                         : predicted / runs.back()->steps;
  }
  task.least = std::ranges::min(std::views::values(task.on_worker));
  return task;
}

Tasks tasks_of_main_program(const Timeline& timeline) {
  std::map<std::uint64_t, double> busy;
  for (const TaskEvent& event : timeline.tasks) busy[event.program] += event.end - event.start;
  const std::uint64_t program =
      std::ranges::max_element(busy, {}, [](const auto& entry) { return entry.second; })->first;
  std::map<std::size_t, std::vector<const TaskEvent*>> runs;
  for (const TaskEvent& event : timeline.tasks) {
    if (event.program == program) runs[event.position].push_back(&event);
  }
  Tasks tasks;
  for (const auto& [position, its_runs] : runs) tasks[position] = times_of(its_runs, timeline.workers);
  return tasks;
}

/// A step may start before the last has ended, so the path that counts is what each further step adds.
double critical_path(const Tasks& tasks) {
  constexpr int steps = 8;
  std::map<std::size_t, double> latest_end;
  std::vector<double> step_ends(steps);
  for (double& step_end : step_ends) {
    for (const auto& [position, task] : tasks) {
      double start = 0;
      for (const std::size_t other : task.awaited) start = std::max(start, latest_end[other]);
      step_end = std::max(step_end, latest_end[position] = start + task.least);
    }
  }
  return (step_ends.back() - step_ends[steps / 2 - 1]) / (steps / 2.0);
}

/// With any price on each worker's time, a step costs at least its tasks at their cheapest, and at most its length at
/// the sum of the prices.
double priced_work(const Tasks& tasks, const std::vector<double>& prices) {
  double cost = 0, all_prices = 0;
  for (const double price : prices) all_prices += price;
  for (const TaskTimes& task : std::views::values(tasks)) {
    double cheapest = INFINITY;
    for (const auto& [worker, time] : task.on_worker) cheapest = std::min(cheapest, prices[worker] * time);
    cost += cheapest;
  }
  return all_prices > 0 ? cost / all_prices : 0;
}

double work(const Tasks& tasks, std::size_t workers) {
  std::vector<double> at_best(workers), there(workers), speeds(workers), confined(workers);
  for (const TaskTimes& task : std::views::values(tasks)) {
    for (const auto& [worker, time] : task.on_worker) {
      at_best[worker] += task.least;
      there[worker] += time;
      confined[worker] += task.on_worker.size() == 1 ? time : 0;
    }
  }
  for (std::size_t worker = 0; worker < workers; ++worker)
    speeds[worker] = there[worker] > 0 ? at_best[worker] / there[worker] : 0;
  return std::max(priced_work(tasks, speeds), std::ranges::max(confined));
}

}  // namespace

LowerBound lower_bound(const Timeline& timeline) {
  if (timeline.tasks.empty()) return {};
  const Tasks tasks = tasks_of_main_program(timeline);
  LowerBound bound{critical_path(tasks), work(tasks, timeline.workers.size())};

  double steps = 0;
  for (const TaskTimes& task : std::views::values(tasks)) steps += task.steps / static_cast<double>(tasks.size());
  std::map<std::pair<unsigned, unsigned>, double> busy;
  for (const TransferEvent& copy : timeline.transfers)
    bound.transfers = std::max(bound.transfers, busy[{copy.from, copy.to}] += (copy.end - copy.start) / steps);
  return bound;
}

}  // namespace yoke::detail
