#include "yoke/schedulers/planner/candidates.hpp"

#include <algorithm>
#include <ranges>

#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/runtime/working_set.hpp"
#include "yoke/schedulers/planner/plan_settings.hpp"

namespace yoke::detail {
namespace {

constexpr Index most_shards = 64;
/// More shards than workers must cut the time to this fraction.
constexpr double worthwhile = 0.97;

/// Some workers of one kind.
struct WorkerGroup {
  int kind;
  Index workers;
  Index most_shards;  ///< for all of them together
};

/// What each shard of several costs, however few samples it has.
struct ShardOverhead {
  double tasks = 0, handles = 0;
  std::size_t gradient_bytes = 0;
};

ShardOverhead overhead_of_a_shard(const Workload& workload) {
  const Cut cut = workload.cut(Grain::step, {{1}, {1}});
  const std::vector<TaskLayout> layouts = lay_out(cut.runs);
  ShardOverhead per_shard{.gradient_bytes = cut.summed_bytes};
  for (std::size_t task = 0; task < layouts.size(); ++task) {
    if (cut.runs[task].shard != 0) continue;
    per_shard.tasks += 1;
    per_shard.handles += static_cast<double>(layouts[task].buffers.size());
  }
  return per_shard;
}

/// Each shard has gradients of its own. Those of a small model may fill a gigabyte, and those of a large one may add a
/// fifth to what a step needs with one shard.
Index affordable_shards(const Workload& workload, Index batch, std::size_t gradient_bytes) {
  constexpr std::size_t small_model = 64 << 20, gigabyte = 1 << 30;
  if (gradient_bytes == 0) return most_shards;
  const std::size_t allowance =
      gradient_bytes <= small_model ? gigabyte : bytes_written(lay_out(workload.cut(Grain::step, {{batch}}).runs)) / 5;
  return std::clamp<Index>(static_cast<Index>(allowance / gradient_bytes), 1, most_shards);
}

class Splitter {
 public:
  Splitter(const Workload& workload, Calibration& calibration, Index batch)
      : kinds_(workload.engine().kinds()), calibration_(calibration), batch_(batch) {}

  void add_equal(const WorkerGroup& group) {
    // Fewer workers make fewer gradients to sum, and more shards than workers make shards that fit the cache.
    for (Index workers = 2; workers < group.workers; workers *= 2) add_equal(group, workers);
    double best = add_equal(group, group.workers);
    for (Index waves = 2; waves <= 32 && waves * group.workers <= std::min(batch_, group.most_shards); waves *= 2) {
      const double time = equal_time(group, waves * group.workers);
      if (time < worthwhile * best || std::isinf(best)) best = add_equal(group, waves * group.workers);
    }
  }

  void add_balanced(const std::vector<WorkerGroup>& groups) {
    Index workers = 0;
    for (const WorkerGroup& group : groups) workers += group.workers;
    Index most_each = most_shards / workers;
    for (const WorkerGroup& group : groups) most_each = std::min(most_each, group.most_shards / group.workers);
    for (const Index shards_each : {Index{1}, most_each}) add_balanced(groups, shards_each);
  }

  /// Gives each worker as many samples as it can do in the least time that covers the batch.
  void add_balanced(const std::vector<WorkerGroup>& groups, Index most_each) {
    const auto share_of = [&](Index samples, int kind) { return best_share(samples, kind, most_each); };
    const auto samples_in = [&](double time, int kind) {
      const auto sizes = std::views::iota(Index{1}, batch_ + 1);
      return static_cast<Index>(
          std::ranges::partition_point(sizes, [&](Index size) { return share_of(size, kind).time <= time; }) -
          sizes.begin());
    };
    double too_little = 0, enough = share_of(batch_, groups[0].kind).time;
    if (std::isinf(enough)) return;
    for (int round = 0; round < 24; ++round) {
      const double time = (too_little + enough) / 2;
      Index covered = 0;
      for (const WorkerGroup& group : groups) covered += group.workers * samples_in(time, group.kind);
      (covered >= batch_ ? enough : too_little) = time;
    }

    Shards shards;
    Index left = batch_;
    for (const WorkerGroup& group : groups) {
      const Index each = samples_in(enough, group.kind), taken = std::min(left, each * group.workers);
      if (taken == 0) continue;
      const Index count = std::min(divide_up(taken, each) * share_of(each, group.kind).shards, taken);
      std::ranges::copy(equal_shards(taken, count, kinds_[group.kind].name), std::back_inserter(shards));
      left -= taken;
    }
    if (left == 0 && shards.front().workers != shards.back().workers) add({shards, enough});
  }

  /// Shards that take turns on a GPU, which needs room for the activations of only one.
  void add_successive(const WorkerGroup& group) {
    for (Index count = 2; count <= std::min(batch_, most_shards); count *= 2) add_equal(group, count);
  }

  /// Likewise for each share of a split over several GPUs.
  void add_successive(const BatchSplit& split) {
    for (Index count = 2; count * std::ssize(split.shards) <= std::min(batch_, most_shards); count *= 2) {
      Shards finer;
      for (const auto& [samples, workers] : split.shards)
        std::ranges::copy(equal_shards(samples, std::min(count, samples), workers), std::back_inserter(finer));
      add({finer, split.least_time});
    }
  }

  void add(BatchSplit split) {
    if (!std::ranges::count(splits, split.shards, &BatchSplit::shards)) splits.push_back(std::move(split));
  }

  std::vector<BatchSplit> splits;

 private:
  struct Share {
    Index shards;
    double time;
  };

  /// How one worker does these samples fastest, since smaller shards may fit its cache.
  Share best_share(Index samples, int kind, Index most) {
    Share best{1, calibration_.shard_cost(samples, kind)};
    for (Index shards = 2; shards <= std::min(samples, most); shards *= 2) {
      const double time = calibration_.shard_cost(divide_up(samples, shards), kind) * static_cast<double>(shards);
      if (time < worthwhile * best.time) best = {shards, time};
    }
    return best;
  }

  double equal_time(const WorkerGroup& group, Index count) {
    return calibration_.shard_cost(divide_up(batch_, count), group.kind) *
           static_cast<double>(divide_up(count, group.workers));
  }

  double add_equal(const WorkerGroup& group, Index count) {
    count = divide_up(batch_, divide_up(batch_, count));  // the fewest shards that are no larger
    const double time = equal_time(group, count);
    if (count > 1) add({equal_shards(batch_, count, kinds_[group.kind].name), time});
    return time;
  }

  const std::vector<WorkerKind>& kinds_;
  Calibration& calibration_;
  Index batch_;
};

}  // namespace

std::vector<BatchSplit> candidate_splits(const Workload& workload, Calibration& calibration, Index batch) {
  const std::vector<WorkerKind>& kinds = workload.engine().kinds();
  const ShardOverhead per_shard = batch > 1 ? overhead_of_a_shard(workload) : ShardOverhead{};
  const Index affordable = affordable_shards(workload, batch, per_shard.gradient_bytes);
  std::vector<WorkerGroup> groups;
  for (const int kind : workload.kinds()) {
    if (!kinds[kind].is_team)
      groups.push_back({kind, std::min(std::ssize(kinds[kind].workers), affordable), affordable});
  }
  std::ranges::stable_sort(groups, {},
                           [&](const WorkerGroup& group) { return calibration.shard_cost(batch, group.kind); });

  Splitter splitter(workload, calibration, batch);
  // A step that overflows is laid out for one device, so the choice cannot be left to the scheduler.
  const bool overflows =
      workload.engine().smallest_gpu(workload.runtime.devices()) && workload.cut(Grain::step, {{batch}}).overflows();
  if (!overflows) splitter.add({{{batch}}, calibration.shard_cost(batch, groups[0].kind)});
  for (const WorkerGroup& group : groups) {
    const WorkerKind& kind = kinds[group.kind];
    if (overflows) splitter.add({{{batch, kind.name}}, calibration.shard_cost(batch, group.kind)});
    splitter.add_equal(group);
    if (overflows && workload.engine().is_gpu(kind.workers[0])) splitter.add_successive(group);
  }
  // The slowest kind may cost more than it adds, and so may most of its workers.
  for (std::vector<WorkerGroup> some = groups; some.size() > 1; some.pop_back()) {
    for (; some.back().workers > 0; some.back().workers /= 4) splitter.add_balanced(some);
  }
  for (const BatchSplit& split : std::vector(splitter.splits)) {
    const auto is_on_gpu = [&](const Plan::Shard& shard) {
      return workload.engine().is_gpu(workload.workers_named(shard.workers).ids[0]);
    };
    if (split.shards.front().workers != split.shards.back().workers && std::ranges::all_of(split.shards, is_on_gpu) &&
        workload.cut(Grain::step, split.shards).overflows())
      splitter.add_successive(split);
  }
  for (const int kind : workload.kinds()) {
    // With a few samples for each core, shards keep them as busy and need no barriers.
    const Index cores = std::ssize(kinds[kind].workers);
    if (!kinds[kind].is_team || (batch >= 2 * cores && affordable >= cores)) continue;
    const int one_core = workload.engine().kind_of(kinds[kind].workers[0], false);
    splitter.add({{{batch, kinds[kind].name}}, calibration.shard_cost(batch, one_core) / static_cast<double>(cores)});
  }
  for (BatchSplit& split : splitter.splits) {
    if (split.shards.size() == 1) continue;
    // Shards are handed out one after another, which for thousands of handles takes longer than running them.
    const int last = workload.workers_named(split.shards.back().workers).ids[0];
    const Overheads& overheads = calibration.overheads(workload.engine().kind_of(last, false));
    const double each = (per_shard.tasks * overheads.task + per_shard.handles * overheads.handle) / 2;
    split.least_time = std::max(split.least_time, each * static_cast<double>(split.shards.size()));
  }
  return splitter.splits;
}

Shards assign_by_speed(const Workload& workload, Calibration& calibration, Shards shards) {
  const Engine& engine = workload.engine();
  std::vector<Plan::Shard*> largest_first;
  for (Plan::Shard& shard : shards) largest_first.push_back(&shard);
  std::ranges::stable_sort(largest_first, std::greater{}, &Plan::Shard::samples);

  const bool in_team = workload.uses_team(shards);
  std::vector<double> busy(engine.workers().size());
  for (Plan::Shard* shard : largest_first) {
    const auto end_on = [&](int worker) {
      return busy[worker] + calibration.shard_cost(shard->samples, engine.kind_of(worker, in_team));
    };
    const int worker = std::ranges::min(workload.workers_named(shard->workers).ids, {}, end_on);
    busy[worker] = end_on(worker);
    if (shard->workers.empty()) shard->workers = engine.kinds()[engine.kind_of(worker, in_team)].name;
  }
  return shards;
}

}  // namespace yoke::detail
