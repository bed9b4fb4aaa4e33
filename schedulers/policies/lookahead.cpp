#include "yoke/schedulers/policies/lookahead.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "yoke/schedulers/cost/step_simulator.hpp"

namespace yoke::detail {
namespace {

/// The memory of each task.
using Memories = std::vector<int>;

/// Bounds the search from each start, in tasks placed, to some milliseconds.
constexpr Index search_budget = 150'000;
/// A change must shorten the step by this factor, so that tasks do not wander for nothing.
constexpr double least_gain = 0.998;
/// Copies vary more than tasks and disturb other workers, so even one that is hidden counts by this share.
constexpr double copy_risk = 0.25;

class Search {
 public:
  Search(const Step& step, const std::vector<Worker>& workers)
      : step_(step),
        tasks_(static_cast<int>(step.tasks.size())),
        simulator_(step, workers, std::vector<StepSimulator::WorkerModel>(workers.size())) {
    find_groups();
  }

  /// Improves the list schedule, and the placement in each single memory, and returns the best one's workers.
  std::vector<int> run() {
    const Memories listed = list_schedule();
    Memories best;
    double best_time = INFINITY;
    for (int start = 0; start <= simulator_.memories(); ++start) {
      Memories memories = moved(listed, groups_[0], start);
      const double time = improve(memories);
      if (best.empty() || time < least_gain * best_time) std::tie(best, best_time) = std::pair(memories, time);
    }
    std::vector<int> workers(tasks_);
    for (int task = 0; task < tasks_; ++task) workers[task] = simulator_.candidates(task, best[task])[0].worker;
    return workers;
  }

 private:
  bool may_run(int task, int memory) const {
    return memory < simulator_.memories() && !simulator_.candidates(task, memory).empty();
  }

  /// For each task and memory, the longest chain of successors that follows it, if each of them is in the memory that
  /// is best for its own chain, counting the copy.
  std::vector<std::vector<double>> remaining_times() const {
    const int memories = simulator_.memories();
    std::vector remaining(tasks_, std::vector<double>(memories));
    std::vector<std::vector<int>> later_readers(step_.handle_bytes.size());
    for (int task = tasks_ - 1; task >= 0; --task) {
      for (const auto& [handle, reads, writes] : step_.tasks[task].uses) {
        for (const int reader : writes ? std::exchange(later_readers[handle], {}) : std::vector<int>()) {
          for (int from = 0; from < memories; ++from) {
            double least = INFINITY;
            for (int to = 0; to < memories; ++to) {
              if (!may_run(reader, to)) continue;
              least = std::min(least, simulator_.copy_time(handle, from, to) +
                                          simulator_.candidates(reader, to)[0].run_us + remaining[reader][to]);
            }
            remaining[task][from] = std::max(remaining[task][from], least);
          }
        }
        if (reads) later_readers[handle].push_back(task);
      }
    }
    return remaining;
  }

  /// Gives each task in turn the memory in which it and its successors end first. The second step, which finds the
  /// weights where the first left them, is the one that counts.
  Memories list_schedule() {
    const auto remaining = remaining_times();
    Memories memories(tasks_);
    simulator_.reset();
    for (int turn = 0; turn < 2 * tasks_; ++turn) {
      const int task = turn % tasks_;
      double least = INFINITY;
      for (int memory = 0; memory < simulator_.memories(); ++memory) {
        const double end = simulator_.finish_time(task, memory) + remaining[task][memory];
        if (end < least) std::tie(least, memories[task]) = std::pair(end, memory);
      }
      simulator_.play(task, memories[task]);
    }
    return memories;
  }

  /// Tasks that share data seldom gain by moving alone. The groups are: all tasks; the first layers and the last, with
  /// their backward passes and updates; the users of each handle; and each task.
  void find_groups() {
    std::vector<std::vector<int>> users(step_.handle_bytes.size());
    std::vector<int> depth(tasks_), by_depth(tasks_);
    for (int task = 0; task < tasks_; ++task) {
      depth[task] = task;
      for (const Step::Use& use : step_.tasks[task].uses) {
        users[use.handle].push_back(task);
        depth[task] = std::min(depth[task], users[use.handle][0]);
      }
    }
    std::iota(by_depth.begin(), by_depth.end(), 0);
    std::ranges::stable_sort(by_depth, {}, [&](int task) { return depth[task]; });
    groups_.push_back(by_depth);
    constexpr int most_cuts = 128;
    for (int cut = 1; cut < tasks_; cut += 1 + tasks_ / most_cuts) {
      groups_.emplace_back(by_depth.begin(), by_depth.begin() + cut);
      groups_.emplace_back(by_depth.begin() + cut, by_depth.end());
    }
    std::ranges::copy_if(users, std::back_inserter(groups_), [](const auto& group) { return group.size() > 1; });
    for (int task = 0; task < tasks_; ++task) groups_.push_back({task});
  }

  Memories moved(Memories memories, const std::vector<int>& group, int to) const {
    for (const int task : group) memories[task] = may_run(task, to) ? to : memories[task];
    return memories;
  }

  double cost_of(const Memories& memories) {
    const auto [time, copying] = simulator_.steady_step([&](int task) { return memories[task]; });
    return time + copy_risk * copying;
  }

  /// Moves groups while that shortens the step, and returns its time.
  double improve(Memories& memories) {
    double time = cost_of(memories);
    Index budget = search_budget;
    for (double before = INFINITY; time < before;) {
      before = time;
      for (const std::vector<int>& group : groups_) {
        for (int to = 0; to < simulator_.memories(); ++to) {
          if (std::ranges::none_of(group, [&](int task) { return memories[task] != to && may_run(task, to); }))
            continue;
          Memories trial = moved(memories, group, to);
          budget -= tasks_;
          if (budget < 0) return time;
          const double trial_time = cost_of(trial);
          if (trial_time < least_gain * time) std::tie(memories, time) = std::pair(std::move(trial), trial_time);
        }
      }
    }
    return time;
  }

  const Step& step_;
  int tasks_;
  StepSimulator simulator_;
  std::vector<std::vector<int>> groups_;
};

}  // namespace

int Lookahead::choose(const ReadyTask& task) {
  if (!task.planned) return earliest_finish(task);
  const unsigned planned = workers_[*task.planned].memory_node;
  return earliest_finish(task, [&](int worker) { return workers_[worker].memory_node == planned; });
}

std::vector<int> Lookahead::plan(const Step& step) {
  bool has_choice = false;
  for (const Step::Task& task : step.tasks) {
    for (const Candidate& candidate : task.candidates) {
      if (!std::isfinite(candidate.run_us)) return {};  // dmda's rule has the task timed
      has_choice |= workers_[candidate.worker].memory_node != workers_[task.candidates[0].worker].memory_node;
    }
  }
  return has_choice ? Search(step, workers_).run() : std::vector<int>();
}

}  // namespace yoke::detail
