#include "yoke/schedulers/cost/step_simulator.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

namespace yoke::detail {
namespace {

/// What StarPU adds to a link's own time, in microseconds.
constexpr double copy_overhead = 10;

constexpr std::uint64_t bit(int memory) { return std::uint64_t{1} << memory; }

}  // namespace

StepSimulator::StepSimulator(const Step& step, const std::vector<Worker>& workers, std::vector<WorkerModel> models)
    : step_(step), models_(std::move(models)), values_(step.handle_bytes.size()), idle_from_(workers.size()) {
  for (const Worker& worker : workers) {
    if (!std::ranges::count(nodes_, worker.memory_node)) nodes_.push_back(worker.memory_node);
  }
  for (const Step::Task& task : step.tasks) {
    auto& by_memory = candidates_.emplace_back(nodes_.size());
    for (const Candidate& candidate : task.candidates)
      by_memory[std::ranges::find(nodes_, workers[candidate.worker].memory_node) - nodes_.begin()].push_back(candidate);
  }
  reset();
}

double StepSimulator::copy_time(int handle, int from, int to) const {
  return from == to ? 0 : copy_overhead + step_.transfer_us(nodes_[from], nodes_[to], step_.handle_bytes[handle]);
}

void StepSimulator::reset() {
  std::ranges::fill(values_, Value{});
  std::ranges::fill(idle_from_, 0);
  last_ = {};
  end_ = copying_ = 0;
}

StepSimulator::Slot StepSimulator::slot_for(int task, int memory) const {
  Slot best{.end = INFINITY};
  if (candidates(task, memory).empty()) return best;
  const std::vector<Step::Use>& uses = step_.tasks[task].uses;
  double ready = 0, copying = 0;
  for (const auto& [handle, reads, writes] : uses) {
    const Value& value = values_[handle];
    ready = std::max(ready, writes ? value.last_used : value.written);
    if (reads && (value.present & bit(memory)) == 0) copying += copy_time(handle, value.home, memory);
  }
  // Tasks that become ready together are handed out by one thread, one after another.
  const double turn = ready < last_.ready ? ready : std::max(ready, last_.handed_out);
  for (const Candidate& candidate : candidates(task, memory)) {
    const WorkerModel& model = models_[candidate.worker];
    const double overhead = model.task_us + model.handle_us * static_cast<double>(uses.size());
    // Half of it is spent in handing the task out, and half by the worker, whose own thread also drives the copies.
    const double handed_out = turn + overhead / 2;
    const double end = std::max(handed_out, idle_from_[candidate.worker]) + copying + overhead / 2 + candidate.run_us;
    if (end < best.end) best = {candidate.worker, ready, handed_out, end, copying};
    if (idle_from_[candidate.worker] <= ready) break;  // the workers of one memory are equally fast
  }
  return best;
}

void StepSimulator::play(int task, int memory) {
  last_ = slot_for(task, memory);
  const double end = last_.end;
  idle_from_[last_.worker] = end;
  end_ = std::max(end_, end);
  copying_ += last_.copying;
  for (const auto& [handle, reads, writes] : step_.tasks[task].uses) {
    Value& value = values_[handle];
    value = writes ? Value{end, end, memory, bit(memory)}
                   : Value{value.written, std::max(value.last_used, end), value.home, value.present | bit(memory)};
  }
}

int StepSimulator::earliest_memory(int task) const {
  return std::ranges::min(std::views::iota(0, memories()), {}, [&](int memory) { return finish_time(task, memory); });
}

StepSimulator::Steady StepSimulator::steady_step(const std::function<int(int)>& memory_of) {
  const auto play_step = [&] {
    for (int task = 0; task < std::ssize(step_.tasks); ++task) play(task, memory_of(task));
    return Steady{end_, copying_};
  };
  reset();
  const Steady first = play_step();  // finds its data everywhere, which later steps do not
  if (std::isinf(first.time)) return first;
  play_step();
  const Steady third = play_step();
  return {(third.time - first.time) / 2, (third.copying - first.copying) / 2};
}

}  // namespace yoke::detail
