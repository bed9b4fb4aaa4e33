#include "yoke/runtime/task.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "yoke/runtime/arena.hpp"
#include "yoke/runtime/models/tuning.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/idle_workers.hpp"
#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::detail {
namespace {

/// How one run uses one storage.
struct Use {
  std::shared_ptr<Storage> storage;
  int first_call, last_call;
  std::set<std::pair<std::size_t, std::size_t>> written;  // byte ranges
  bool reads_old_value = false;
  TaskLayout::Place place;

  bool has_written(std::size_t begin, std::size_t end) const {
    for (const auto& [from, to] : written) begin = from <= begin ? std::max(begin, to) : begin;
    return begin >= end;
  }

  /// Only a run that replaces every byte, and reads none before, spares StarPU from fetching the old value.
  Access access() const {
    if (written.empty()) return Access::read;
    return !reads_old_value && has_written(0, storage->bytes()) ? Access::write : Access::read_write;
  }
};

class Uses {
 public:
  explicit Uses(const Run& run) {
    for (int position = 0; position < std::ssize(run.calls); ++position) {
      for (const auto& [tensor, access] : run.calls[position].operands) {
        if (!tensor) continue;
        const auto [entry, is_new] = index_.try_emplace(tensor.storage().get(), all.size());
        if (is_new) all.push_back({tensor.storage(), position});
        Use& use = all[entry->second];
        use.last_call = position;
        if (access != Access::write) use.reads_old_value |= !use.has_written(tensor.offset(), end_of(tensor));
      }
      for (const auto& [tensor, access] : run.calls[position].operands) {
        if (tensor && access != Access::read) of(tensor).written.emplace(tensor.offset(), end_of(tensor));
      }
    }
  }

  Use& of(const Tensor& tensor) { return all[index_.at(tensor.storage().get())]; }

  std::vector<Use> all;

 private:
  static std::size_t end_of(const Tensor& tensor) { return tensor.offset() + tensor.bytes(); }

  std::unordered_map<const Storage*, std::size_t> index_;
};

}  // namespace

std::size_t TaskLayout::bytes() const {
  std::size_t total = arena_bytes;
  for (const Buffer& buffer : buffers) total += buffer.storage->bytes();
  return total;
}

std::vector<int> Task::candidates(const Engine& engine) const {
  std::vector<int> workers;
  for (int worker = 0; worker < std::ssize(engine.workers()); ++worker) {
    const WorkerKind& kind = engine.kinds()[engine.kind_of(worker, in_team)];
    if (holds_worker(worker_mask, worker) && (!kind.is_team || worker == kind.workers[0])) workers.push_back(worker);
  }
  return workers;
}

double Task::cost_on(const Engine& engine, int worker, int repeats) const {
  double time = estimates[engine.kind_of(worker, in_team)]->value() * repeats;
  if (stream_sharers && engine.workers()[worker].device == Device::cuda) time *= *stream_sharers;
  // The two do not add up: an update's measured time is mostly the tail of the task before it.
  return engine.is_gpu(worker) ? std::max(time, run.visit_us) : time;
}

double Task::surcharge_on(const Engine& engine, int worker) const {
  return std::max(engine.is_gpu(worker) ? run.slack_us : -run.slack_us, 0.0);
}

std::size_t Task::scratch_needed() const {
  return layout.arena_bytes + static_cast<std::size_t>(workspace_bytes->value());
}

bool Task::lacks_scratch() const {
  return scratch_needed() > (scratch ? std::max(scratch->bytes(), scratch_made_for) : 0);
}

std::vector<TaskLayout> lay_out(std::span<const Run> runs) {
  std::vector<Uses> uses(runs.begin(), runs.end());
  std::unordered_map<const Storage*, int> users;
  for (const Uses& of_run : uses) {
    for (const Use& use : of_run.all) ++users[use.storage.get()];
  }

  std::unordered_set<const Storage*> travellers, unwritten;
  for (const Run& run : runs) {
    if (run.room) unwritten.insert(run.room->arena.get());
    for (const Move& move : run.moves) {
      if (move.kind != Move::Kind::share) travellers.insert(move.storage.get());
      if (move.kind == Move::Kind::discard) unwritten.insert(move.storage.get());
    }
  }

  std::vector<TaskLayout> layouts(runs.size());
  for (std::size_t i = 0; i < runs.size(); ++i) {
    TaskLayout& layout = layouts[i];
    std::vector<Use*> locals;
    std::vector<Lifetime> lifetimes;
    for (Use& use : uses[i].all) {
      // What the step before discarded has no old value to keep, however little of it the first run writes.
      const bool is_new = unwritten.erase(use.storage.get()) > 0, travels = travellers.contains(use.storage.get());
      if (use.storage->role() == Storage::Role::temporary && users[use.storage.get()] == 1 && !is_new) {
        locals.push_back(&use);
        lifetimes.push_back({use.storage->bytes(), use.first_call, use.last_call});
      } else {
        use.place.buffer = static_cast<int>(layout.buffers.size());
        layout.buffers.push_back({use.storage, is_new ? Access::write : use.access(), travels});
      }
    }
    layout.arena_bytes = lay_out(lifetimes);
    for (std::size_t j = 0; j < locals.size(); ++j) locals[j]->place = {TaskLayout::Place::arena, lifetimes[j].offset};

    for (const Call& call : runs[i].calls) {
      for (const auto& [tensor, access] : call.operands) {
        layout.places.push_back(tensor ? uses[i].of(tensor).place : TaskLayout::Place{});
        layout.places.back().offset += tensor.offset();
      }
    }
  }
  return layouts;
}

}  // namespace yoke::detail
