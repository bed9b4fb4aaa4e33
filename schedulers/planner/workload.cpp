#include "yoke/schedulers/planner/workload.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/starpu/confined_tasks.hpp"
#include "yoke/runtime/working_set.hpp"

namespace yoke::detail {

std::vector<int> Workload::kinds() const {
  std::vector<int> allowed;
  for (int kind = 0; kind < std::ssize(engine().kinds()); ++kind) {
    if (allows(runtime.devices(), engine().kinds()[kind].device)) allowed.push_back(kind);
  }
  return allowed;
}

WorkerSet Workload::workers_named(const std::string& name) const {
  WorkerSet set{.is_team = name == "team"};
  std::set<int> found;
  std::set<std::string> names;
  for (const int index : kinds()) {
    const WorkerKind& kind = engine().kinds()[index];
    for (const int worker : kind.workers) {
      const std::string device(to_string(kind.device));
      for (const std::string& alias : {kind.name, device, engine().workers()[worker].name}) {
        names.insert(alias);
        if (!name.empty() && name != alias) continue;
        found.insert(worker);
        set.has_cores |= kind.device == Device::cpu;
      }
    }
  }
  if (const std::string& policy = engine().settings().scheduler; set.is_team && !can_host_team(policy)) {
    throw InputError(fmt::format("the plan asks for a team, to which STARPU_SCHED={} cannot hand tasks", policy));
  }
  if (found.empty()) {
    throw InputError(fmt::format("the plan asks for '{}', but the workers here are {}", name,
                                 join(std::vector(names.begin(), names.end()), ", ")));
  }
  set.ids.assign(found.begin(), found.end());
  return set;
}

bool Workload::uses_team(const std::vector<Plan::Shard>& shards) const {
  return std::ranges::any_of(shards, [&](const Plan::Shard& shard) { return workers_named(shard.workers).is_team; });
}

std::vector<int> Workload::some_of_each_kind(const std::vector<int>& workers, Index count) const {
  if (needs_free_tasks(engine().settings().scheduler)) return workers;  // or it would get to place none
  std::map<int, std::vector<int>> by_kind;
  for (const int worker : workers) by_kind[engine().kind_of(worker, false)].push_back(worker);
  std::vector<int> some;
  for (const auto& [kind, equals] : by_kind) {
    for (Index i = 0; i < std::min(count, std::ssize(equals)); ++i) some.push_back(equals[(turn + i) % equals.size()]);
  }
  return some;
}

unsigned Workload::next_turn() {
  static std::atomic<unsigned> turns = 0;
  return turns++;
}

Cut Workload::cut(Grain grain, const std::vector<Plan::Shard>& shards, const Partition& partition) const {
  std::vector<Index> sizes;
  std::map<std::string, std::vector<int>> workers;
  std::set<int> all_workers;
  bool in_team = false, names_single_cores = false;
  for (const Plan::Shard& shard : shards) {
    sizes.push_back(shard.samples);
    if (workers.contains(shard.workers)) continue;
    const auto tasks_at_once = std::ranges::count(shards, shard.workers, &Plan::Shard::workers);
    const WorkerSet named = workers_named(shard.workers);
    workers[shard.workers] = named.is_team ? named.ids : some_of_each_kind(named.ids, tasks_at_once);
    in_team |= named.is_team;
    names_single_cores |= !shard.workers.empty() && named.has_cores && !named.is_team;
    all_workers.insert(workers[shard.workers].begin(), workers[shard.workers].end());
  }
  if (shards.empty())
    all_workers.insert(workers_named("").ids.back());  // for the updates; a CPU worker if there is one
  if (in_team && names_single_cores) {
    throw InputError("a plan cannot use both the team and single CPU workers, since the team is made of them");
  }

  if (partition.before() > 0) sizes.insert(sizes.begin(), partition.before());
  if (partition.after() > 0) sizes.push_back(partition.after());
  if (sizes.size() == 1 && shards.empty()) sizes = {1, sizes[0] - 1};  // one shard would have no sums to receive

  const auto cut_for = [&](bool overflows, bool in_buckets = false) {
    CallGraph graph(runtime, sizes, grain == Grain::step, overflows);
    record(graph);
    Cut result = detail::cut(graph, grain, partition, in_buckets);
    result.in_team = in_team;
    for (Run& run : result.runs) {
      run.workers = run.shard == CallGraph::whole_batch ? std::vector(all_workers.begin(), all_workers.end())
                                                        : workers[shards[run.shard].workers];
    }
    queue_surplus_shards(result);
    return result;
  };
  // Values that pass from one bucket's task to the next share no memory, so a GPU may have room only without buckets.
  if (grain == Grain::step && !partition.needs_exchange() && are_separate_gpus(workers)) {
    if (Cut result = cut_for(false, true); full_gpus(result).empty()) {
      share_updated_weights(result);
      return result;
    }
  }
  Cut result = cut_for(false);
  if (std::vector<int> full = full_gpus(result); !full.empty()) {
    result = cut_for(true);
    result.full_gpus = std::move(full);
  }
  return result;
}

/// StarPU would copy a shard's weights only when its task is ready, which is after the step's last update. Most can
/// cross during the backward pass instead.
void Workload::share_updated_weights(Cut& cut) const {
  std::set<const Storage*> updated;
  for (const Run& run : cut.runs) {
    for (const Call& call : run.calls) {
      for (const auto& [tensor, access] : call.operands) {
        if (tensor && call.phase == Phase::update && access != Access::read) updated.insert(tensor.storage().get());
      }
    }
  }
  std::set<std::pair<const Storage*, unsigned>> shared;
  for (Run& run : cut.runs) {
    if (run.shard == CallGraph::whole_batch) continue;
    const unsigned node = engine().workers()[run.workers[0]].memory_node;
    for (const Call& call : run.calls) {
      for (const auto& [tensor, access] : call.operands) {
        if (tensor && updated.contains(tensor.storage().get()) && shared.emplace(tensor.storage().get(), node).second)
          run.moves.push_back({tensor.storage(), Move::Kind::share, node});
      }
    }
  }
}

/// Whether each set of workers is one GPU's, and there are several GPUs among them.
bool Workload::are_separate_gpus(const std::map<std::string, std::vector<int>>& sets) const {
  std::set<unsigned> memories;
  for (const std::vector<int>& workers : std::views::values(sets)) {
    const unsigned memory = engine().workers()[workers[0]].memory_node;
    const auto is_there = [&](int id) { return engine().is_gpu(id) && engine().workers()[id].memory_node == memory; };
    if (!std::ranges::all_of(workers, is_there)) return false;
    memories.insert(memory);
  }
  return memories.size() > 1;
}

/// Other policies than the default are there to be studied, and get every task.
void Workload::queue_surplus_shards(Cut& cut) const {
  if (cut.grain != Grain::step || cut.in_team || engine().settings().scheduler != "dmda") return;
  for (std::size_t first = 0, end = 0; first < cut.runs.size(); first = std::max(end, first + 1)) {
    const std::vector<int>& workers = cut.runs[first].workers;
    std::set<int> shards{CallGraph::whole_batch};
    for (end = first;
         end < cut.runs.size() && cut.runs[end].workers == workers && shards.insert(cut.runs[end].shard).second;)
      ++end;
    const auto is_equal_core = [&](int id) {
      return !engine().is_gpu(id) && engine().kind_of(id, false) == engine().kind_of(workers[0], false);
    };
    if (workers.size() < 2 || end - first <= workers.size() || !std::ranges::all_of(workers, is_equal_core)) continue;
    for (std::size_t i = first; i < end; ++i) cut.runs[i].queue = static_cast<int>(end);
  }
}

std::vector<int> Workload::full_gpus(const Cut& cut) const {
  std::map<unsigned, std::pair<int, std::vector<TaskLayout>>> on_node;  // its first worker, and the runs it may get
  std::vector<TaskLayout> layouts;
  for (std::size_t i = 0; i < cut.runs.size(); ++i) {
    for (const int id : cut.runs[i].workers) {
      if (!engine().is_gpu(id)) continue;
      if (layouts.empty()) layouts = lay_out(cut.runs);
      on_node.try_emplace(engine().workers()[id].memory_node, id, 0).first->second.second.push_back(layouts[i]);
    }
  }
  std::vector<int> full;
  for (const auto& [worker, own] : std::views::values(on_node)) {
    if (working_set(own) > usable(engine().memory_of(worker))) full.push_back(worker);
  }
  return full;
}

}  // namespace yoke::detail
