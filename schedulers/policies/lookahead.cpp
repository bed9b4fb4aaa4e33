#include "yoke/schedulers/policies/lookahead.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "yoke/schedulers/cost/step_simulator.hpp"

namespace yoke::detail {
namespace {

using Group = std::vector<int>;

/// Bounds the search to the time of a few steps.
constexpr int most_trials = 300;
/// A change must shorten the step by this factor, so that tasks do not wander for nothing.
constexpr double least_gain = 0.998;
/// Copies vary more than tasks and disturb other workers, so even one that is hidden counts by this share.
constexpr double copy_risk = 0.05;

constexpr int anywhere = -1;

struct Placing {
  std::vector<int> memories;  ///< of each task
  bool is_ranked = false;     ///< whether tasks with longer chains of successors go first
  double cost = INFINITY;
};

Step with_overheads_in_runs(Step step) {
  for (Step::Task& task : step.tasks) {
    for (Candidate& candidate : task.candidates) candidate.run_us += std::exchange(candidate.overhead_us, 0);
  }
  return step;
}

class Search {
 public:
  Search(const Step& step, const std::vector<Worker>& workers)
      : step_(step),
        informed_step_(with_overheads_in_runs(step)),
        simulator_(step, workers),
        informed_(informed_step_, workers),
        tasks_(static_cast<int>(step.tasks.size())),
        memories_(simulator_.memories()) {
    find_remaining_times();
  }

  /// The workers and the priorities, or neither if dmda would do better.
  std::pair<std::vector<int>, std::vector<double>> run() {
    const StepSimulator::Steady dmda = simulator_.steady_step({});
    if (std::isinf(dmda.time)) return {};
    try_both_orders(dmda.memories);
    for (int memory = anywhere; memory < memories_; ++memory) try_both_orders(completed(Group(tasks_, memory)));
    try_both_orders(completed(with_whole_shards()));
    improve();
    // A tie goes to the plan, since one greedy choice can lead dmda into a flood of copies that was not foreseen.
    if (least_gain * best_.cost > cost_of(dmda)) return {};

    std::vector<int> workers(tasks_);
    for (int task = 0; task < tasks_; ++task)
      workers[task] = simulator_.candidates(task, best_.memories[task])[0].worker;
    return {workers, best_.is_ranked ? ranks_ : std::vector<double>()};
  }

 private:
  bool may_run(int task, int memory) const { return !simulator_.candidates(task, memory).empty(); }
  double time_in(int task, int memory) const {
    return may_run(task, memory) ? informed_.candidates(task, memory)[0].run_us : INFINITY;
  }
  double& remaining(int task, int memory) { return remaining_[task * memories_ + memory]; }

  /// For each task and memory, the longest chain of successors that follows it, if each of them is in the memory that
  /// is best for its own chain, counting the copy. This is PEFT's optimistic cost table.
  void find_remaining_times() {
    remaining_.resize(static_cast<std::size_t>(tasks_) * memories_);
    ranks_.resize(tasks_, INFINITY);
    for (int task = tasks_ - 1; task >= 0; --task) {
      for (int memory = 0; memory < memories_; ++memory)
        ranks_[task] = std::min(ranks_[task], time_in(task, memory) + remaining(task, memory));
      for (const auto& [earlier, bytes] : step_.tasks[task].predecessors) {
        for (int from = 0; from < memories_; ++from) {
          double least = INFINITY;
          for (int to = 0; to < memories_; ++to) {
            const double copy = bytes > 0 ? simulator_.copy_time(bytes, from, to) : 0;
            least = std::min(least, copy + time_in(task, to) + remaining(task, to));
          }
          remaining(earlier, from) = std::max(remaining(earlier, from), least);
        }
      }
    }
  }

  /// Each task that can be in its wanted memory must be; the others have the `otherwise` handicaps.
  std::vector<double> handicaps_for(const std::vector<int>& wanted, std::vector<double> otherwise) const {
    for (int task = 0; task < tasks_; ++task) {
      if (wanted[task] == anywhere || !may_run(task, wanted[task])) continue;
      for (int memory = 0; memory < memories_; ++memory)
        otherwise[task * memories_ + memory] = memory == wanted[task] ? 0 : INFINITY;
    }
    return otherwise;
  }

  /// A list schedule gives each task that has no memory yet the one in which it and its successors end first.
  std::vector<int> completed(const std::vector<int>& wanted) const {
    return informed_.steady_step({handicaps_for(wanted, remaining_), ranks_}).memories;
  }

  std::map<int, Group> shards() const {
    std::map<int, Group> groups;
    for (int task = 0; task < tasks_; ++task) {
      if (step_.tasks[task].shard >= 0) groups[step_.tasks[task].shard].push_back(task);
    }
    return groups;
  }

  /// Data parallelism: each shard in turn goes to the worker that would finish all of it first.
  std::vector<int> with_whole_shards() const {
    std::vector<int> memories(tasks_, anywhere);
    std::map<int, double> busy;
    for (const auto& [shard, group] : shards()) {
      std::tuple best{double{INFINITY}, 0, anywhere};
      for (int memory = 0; memory < memories_; ++memory) {
        double time = 0;
        for (const int task : group) time += time_in(task, memory);
        for (const Candidate& candidate : simulator_.candidates(group[0], memory))
          best = std::min(best, {busy[candidate.worker] + time, candidate.worker, memory});
      }
      const auto [end, worker, memory] = best;
      if (memory != anywhere) busy[worker] = end;
      for (const int task : group) memories[task] = memory;
    }
    return memories;
  }

  /// Tasks that share data seldom gain by moving alone. The groups are: each shard; the tasks of no shard; the first
  /// layers and the last, with their backward passes and updates; the users of each handle; and each task.
  std::vector<Group> groups() const {
    std::vector<Group> all(1), users(step_.handle_bytes.size());
    for (const auto& [shard, group] : shards()) all.push_back(group);
    std::vector<int> depth(tasks_), by_depth(tasks_);
    for (int task = 0; task < tasks_; ++task) {
      if (step_.tasks[task].shard < 0) all[0].push_back(task);
      depth[task] = task;
      for (const Step::Use& use : step_.tasks[task].uses) {
        users[use.handle].push_back(task);
        depth[task] = std::min(depth[task], users[use.handle][0]);
      }
    }
    std::iota(by_depth.begin(), by_depth.end(), 0);
    std::ranges::stable_sort(by_depth, {}, [&](int task) { return depth[task]; });
    constexpr int most_cuts = 24;
    for (int cut = 1; cut < tasks_; cut += 1 + tasks_ / most_cuts) {
      all.emplace_back(by_depth.begin(), by_depth.begin() + cut);
      all.emplace_back(by_depth.begin() + cut, by_depth.end());
    }
    std::ranges::copy_if(users, std::back_inserter(all), [](const Group& group) { return group.size() > 1; });
    for (int task = 0; task < tasks_; ++task) all.push_back({task});
    return all;
  }

  static double cost_of(const StepSimulator::Steady& steady) { return steady.time + copy_risk * steady.copying; }

  void try_out(std::vector<int> memories, bool is_ranked) {
    ++trials_;
    const double cost = cost_of(simulator_.steady_step(
        {handicaps_for(memories, std::vector<double>(remaining_.size())), is_ranked ? ranks_ : std::vector<double>()}));
    if (cost < least_gain * best_.cost) best_ = {std::move(memories), is_ranked, cost};
  }

  void try_both_orders(const std::vector<int>& memories) {
    for (const bool is_ranked : {true, false}) try_out(memories, is_ranked);
  }

  /// Moves groups of the best placing's tasks while that shortens the step.
  void improve() {
    const std::vector<Group> movable = groups();
    for (double before = INFINITY; best_.cost < before;) {
      before = best_.cost;
      for (const Group& group : movable) {
        for (int to = 0; to < memories_; ++to) {
          if (trials_ >= most_trials) return;
          std::vector<int> moved = best_.memories;
          for (const int task : group) moved[task] = may_run(task, to) ? to : moved[task];
          if (moved != best_.memories) try_out(std::move(moved), best_.is_ranked);
        }
      }
    }
  }

  const Step& step_;
  const Step informed_step_;
  const StepSimulator simulator_, informed_;  // the second chooses workers knowing their overheads, unlike dmda
  const int tasks_, memories_;
  std::vector<double> remaining_, ranks_;
  Placing best_;
  int trials_ = 0;
};

}  // namespace

int Lookahead::choose(const ReadyTask& task) {
  if (!task.planned) return earliest_finish(task);
  const unsigned planned = workers_[*task.planned].memory_node;
  return earliest_finish(task, [&](int worker) { return workers_[worker].memory_node == planned; });
}

std::vector<int> Lookahead::plan(const Step& step) {
  priorities_.clear();
  // The memory plan has looked ahead already, and knows of evictions, which the simulator does not.
  if (step.overflows) return {};
  for (const Step::Task& task : step.tasks) {
    for (const Candidate& candidate : task.candidates) {
      if (!std::isfinite(candidate.run_us)) return {};  // dmda's rule has the task timed
    }
  }
  const auto has_choice = [&](const Step::Task& task) {
    return std::ranges::any_of(task.candidates, [&](const Candidate& candidate) {
      return workers_[candidate.worker].memory_node != workers_[task.candidates[0].worker].memory_node;
    });
  };
  std::vector<int> workers;
  if (std::ranges::any_of(step.tasks, has_choice)) std::tie(workers, priorities_) = Search(step, workers_).run();
  return workers;
}

}  // namespace yoke::detail
