#include "yoke/schedulers/cost/step_simulator.hpp"

#include <algorithm>
#include <cmath>

namespace yoke::detail {
namespace {

// What StarPU adds, in microseconds, to the times that the models hold.
constexpr double task_overhead = 5, copy_overhead = 10;
/// Copies vary more than tasks and disturb other workers, so even one that is hidden counts by this share.
constexpr double copy_risk = 0.25;

}  // namespace

StepSimulator::StepSimulator(const Step& step, const std::vector<Worker>& workers)
    : step_(step), values_(step.handle_bytes.size()), idle_from_(workers.size()) {
  for (const Worker& worker : workers) {
    if (!std::ranges::count(nodes_, worker.memory_node)) nodes_.push_back(worker.memory_node);
  }
  for (const Step::Task& task : step.tasks) {
    auto& by_memory = candidates_.emplace_back(nodes_.size());
    for (const Candidate& candidate : task.candidates)
      by_memory[std::ranges::find(nodes_, workers[candidate.worker].memory_node) - nodes_.begin()].push_back(candidate);
  }
  for (const std::size_t bytes : step.handle_bytes) {
    for (const unsigned from : nodes_) {
      for (const unsigned to : nodes_)
        copy_times_.push_back(from == to ? 0 : copy_overhead + step.transfer_us(from, to, bytes));
    }
  }
}

void StepSimulator::reset() {
  std::ranges::fill(values_, Value{});
  std::ranges::fill(idle_from_, 0);
  end_ = copying_ = 0;
}

StepSimulator::Slot StepSimulator::slot_for(int task, int memory) const {
  double ready = 0, copying = 0;
  for (const auto& [handle, reads, writes] : step_.tasks[task].uses) {
    const Value& value = values_[handle];
    ready = std::max(ready, writes ? value.last_used : value.written);
    if (reads && (value.present >> memory & 1) == 0) copying += copy_time(handle, value.home, memory);
  }
  Slot best{0, INFINITY, copying};
  for (const Candidate& candidate : candidates(task, memory)) {
    // StarPU starts a copy only when the task is ready, and the worker's own thread drives it.
    const double end = std::max(ready, idle_from_[candidate.worker]) + copying + task_overhead + candidate.run_us;
    if (end < best.end) best = {candidate.worker, end, copying};
    if (idle_from_[candidate.worker] <= ready) break;  // the workers of one memory are equally fast
  }
  return best;
}

void StepSimulator::play(int task, int memory) {
  const auto [worker, end, copying] = slot_for(task, memory);
  idle_from_[worker] = end;
  end_ = std::max(end_, end);
  copying_ += copying;
  const std::uint64_t here = std::uint64_t{1} << memory;
  for (const auto& [handle, reads, writes] : step_.tasks[task].uses) {
    Value& value = values_[handle];
    value = writes ? Value{end, end, memory, here}
                   : Value{value.written, std::max(value.last_used, end), value.home, value.present | here};
  }
}

double StepSimulator::steady_time(const std::vector<int>& memory_of_task) {
  const auto play_step = [&] {
    for (int task = 0; task < std::ssize(memory_of_task); ++task) play(task, memory_of_task[task]);
    return end_ + copy_risk * copying_;
  };
  reset();
  const double first = play_step();
  play_step();
  return (play_step() - first) / 2;
}

}  // namespace yoke::detail
