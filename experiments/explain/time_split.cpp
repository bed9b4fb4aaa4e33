#include "yoke/experiments/explain/time_split.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace yoke::detail {

void TimeSplit::add(const TimeSplit& other, double weight) {
  compute += other.compute * weight;
  transfers += other.transfers * weight;
  scheduling += other.scheduling * weight;
  waiting += other.waiting * weight;
}

namespace {

/// Stretches of time that do not overlap, in order.
class Stretches {
 public:
  /// They must be added in the order of their starts.
  void add(double start, double end) {
    if (all_.empty() || start > all_.back().second) all_.emplace_back(start, end);
    all_.back().second = std::max(all_.back().second, end);
  }

  /// How much of the time from `start` to `end` they cover.
  double within(double start, double end) const {
    double covered = 0;
    auto next = std::ranges::upper_bound(all_, start, {}, &std::pair<double, double>::second);
    for (; next != all_.end() && next->first < end; ++next)
      covered += std::min(end, next->second) - std::max(start, next->first);
    return covered;
  }

 private:
  std::vector<std::pair<double, double>> all_;
};

/// When data was on its way to each memory node. A worker's wait stands in for a copy whose end is not known.
std::map<unsigned, Stretches> copies_by_target(std::vector<TransferEvent> transfers) {
  std::ranges::sort(transfers, {}, &TransferEvent::start);
  std::map<unsigned, Stretches> copies;
  for (const TransferEvent& copy : transfers) {
    if (!copy.end_is_predicted) copies[copy.to].add(copy.start, copy.end);
  }
  return copies;
}

TimeSplit split_worker(const std::vector<const TaskEvent*>& tasks, const Stretches& copies, double first, double last) {
  TimeSplit split;
  double ended = first, released = first;
  for (const TaskEvent* task : tasks) {
    // A GPU takes its next task while it still runs one, so these may lie before that one's end.
    const double free = std::min(released, task->start), ready = std::clamp(task->ready, free, task->start),
                 taken = std::clamp(task->taken, ready, task->start);
    const auto charge = [&](double& part, double start, double end) {
      const double copying = task->bytes > 0 ? copies.within(start, end) : 0;
      split.transfers += copying;
      part += end - start - copying;
    };
    charge(split.scheduling, ended, free);
    charge(split.waiting, free, ready);
    charge(split.scheduling, ready, taken);
    (task->bytes > 0 ? split.transfers : split.scheduling) += task->start - taken;
    split.compute += task->end - task->start;
    ended = task->end;
    released = task->released;
  }
  split.scheduling += released - ended;
  split.waiting += last - released;
  return split;
}

}  // namespace

TimeSplit split_time(const Timeline& timeline) {
  std::map<int, std::vector<const TaskEvent*>> of_worker;
  double first = INFINITY, last = 0;
  for (const TaskEvent& task : timeline.tasks) {
    of_worker[task.worker].push_back(&task);
    first = std::min(first, task.ready);
    last = std::max(last, task.released);
  }
  auto copies = copies_by_target(timeline.transfers);
  TimeSplit mean;
  for (const auto& [worker, tasks] : of_worker)
    mean.add(split_worker(tasks, copies[timeline.workers[worker].memory_node], first, last), 1.0 / of_worker.size());
  return mean;
}

}  // namespace yoke::detail
