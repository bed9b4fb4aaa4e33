#include "yoke/schedulers/cost/prediction.hpp"

#include <algorithm>
#include <list>
#include <unordered_map>

#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/runtime/working_set.hpp"

namespace yoke::detail {
namespace {

constexpr unsigned host_node = 0;

struct HandleState {
  double written = 0, last_read = 0;
  std::vector<unsigned> nodes;  ///< that hold its value; empty for all, as after the plan's prefetch
};

class Simulation {
 public:
  Simulation(const Cut& cut, Grain grain, bool in_team, const Engine& engine, Calibration& calibration)
      : cut_(cut),
        grain_(grain),
        in_team_(in_team),
        engine_(engine),
        calibration_(calibration),
        layouts_(lay_out(cut.runs)),
        idle_from_(engine.workers().size()) {}

  bool fits_in_memory() const { return working_set(layouts_) <= engine_.host_memory(); }

  /// Returns the time at which the step ends.
  double play_step() {
    double end = 0;
    for (std::size_t task = 0; task < cut_.runs.size() && std::isfinite(end); ++task) end = std::max(end, play(task));
    return end;
  }

 private:
  double fetch_time(const TaskLayout& layout, unsigned node) {
    double time = 0;
    for (const auto& [storage, access] : layout.buffers) {
      const std::vector<unsigned>& nodes = handles_[storage.get()].nodes;
      if (access == Access::write || nodes.empty() || std::ranges::count(nodes, node)) continue;
      time += Engine::transfer_time(nodes[0], node, storage->bytes());
    }
    return time;
  }

  /// Evicts what a GPU has not used for longest until the task fits, and returns the time for saving only copies.
  double make_room(const TaskLayout& layout, int worker) {
    if (!cut_.overflows || engine_.workers()[worker].device != Device::cuda) return 0;
    const unsigned node = engine_.workers()[worker].memory_node;
    std::list<const Storage*>& held = recently_used_[node];
    for (const Buffer& buffer : layout.buffers) {
      held.remove(buffer.storage.get());
      held.push_front(buffer.storage.get());
    }
    std::size_t bytes = layout.arena_bytes;
    double time = 0;
    std::erase_if(held, [&](const Storage* storage) {
      bytes += storage->bytes();
      if (bytes <= std::max(usable(engine_.memory_of(worker)), layout.bytes())) return false;
      std::vector<unsigned>& nodes = handles_[storage].nodes;
      if (nodes == std::vector{node}) time += Engine::transfer_time(node, host_node, storage->bytes());
      nodes = {host_node};
      return true;
    });
    return time;
  }

  double play(std::size_t task) {
    const TaskLayout& layout = layouts_[task];
    double ready = 0;
    for (const auto& [storage, access] : layout.buffers) {
      const HandleState& handle = handles_[storage.get()];
      ready = std::max({ready, handle.written, access == Access::read ? 0 : handle.last_read});
    }

    // Among equal workers only the first to be idle matters. A team is one worker.
    std::map<int, int> worker_of_kind;
    for (const int worker : cut_.runs[task].workers) {
      const int kind = engine_.kind_of(worker, in_team_);
      int& chosen = worker_of_kind.try_emplace(kind, worker).first->second;
      if (!engine_.kinds()[kind].is_team && idle_from_[worker] < idle_from_[chosen]) chosen = worker;
    }
    double end = INFINITY, dispatched = 0;
    int best = 0;
    for (const auto& [kind, worker] : worker_of_kind) {
      if (layout.bytes() > engine_.memory_of(worker)) continue;
      const Calibration::Overheads& overheads = calibration_.overheads(kind);
      const bool is_alone = cut_.runs.size() == 1;  // then many steps share a task
      const double overhead =
          is_alone ? 0 : overheads.task + overheads.handle * static_cast<double>(layout.buffers.size());
      // Tasks that become ready together are handed out by one thread, one after another.
      const double handed_out = std::max(ready, dispatcher_idle_from_) + overhead / 2;
      const double start =
          std::max(handed_out + fetch_time(layout, engine_.workers()[worker].memory_node), idle_from_[worker]);
      const double finish = start + overhead / 2 + calibration_.cost(cut_.details[task].work, grain_, kind);
      if (finish < end) std::tie(end, dispatched, best) = std::tuple(finish, handed_out, worker);
    }

    end += make_room(layout, best);
    idle_from_[best] = end;
    dispatcher_idle_from_ = dispatched;
    for (const auto& [storage, access] : layout.buffers) {
      HandleState& handle = handles_[storage.get()];
      const unsigned node = engine_.workers()[best].memory_node;
      if (access != Access::read) {
        handle = {end, end, {node}};
      } else {
        handle.last_read = std::max(handle.last_read, end);
        if (!handle.nodes.empty() && !std::ranges::count(handle.nodes, node)) handle.nodes.push_back(node);
      }
    }
    return end;
  }

  const Cut& cut_;
  Grain grain_;
  bool in_team_;
  const Engine& engine_;
  Calibration& calibration_;
  std::vector<TaskLayout> layouts_;
  std::vector<double> idle_from_;
  double dispatcher_idle_from_ = 0;
  std::unordered_map<const Storage*, HandleState> handles_;
  std::map<unsigned, std::list<const Storage*>> recently_used_;  // by memory node, the latest first
};

}  // namespace

double predict_step(const Cut& cut, Grain grain, bool in_team, const Engine& engine, Calibration& calibration) {
  Simulation simulation(cut, grain, in_team, engine, calibration);
  if (!simulation.fits_in_memory()) return INFINITY;
  const double first = simulation.play_step();  // finds its data everywhere, which later steps do not
  return std::isfinite(first) ? simulation.play_step() - first : first;
}

}  // namespace yoke::detail
