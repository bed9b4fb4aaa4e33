#include "yoke/schedulers/cost/step_builder.hpp"

#include <algorithm>

#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::detail {

double copy_time(unsigned from_node, unsigned to_node, std::size_t bytes) {
  const bool adds_overhead = from_node != to_node && !Engine::described();
  return Engine::transfer_time(from_node, to_node, bytes) + (adds_overhead ? copy_overhead_us : 0);
}

void StepBuilder::add(const Run& run, const TaskLayout& layout, std::vector<Candidate> candidates) {
  Step::Task& task =
      step_.tasks.emplace_back(Step::Task{run.name, std::move(candidates), {}, layout.arena_bytes, {}, run.shard});
  for (const auto& [storage, access, travels] : layout.buffers) {
    const auto [entry, is_new] = handles_.try_emplace(storage.get(), handles_.size());
    if (is_new) step_.handle_bytes.push_back(storage->bytes());
    task.uses.push_back({entry->second, access != Access::write, access != Access::read});
  }
  step_.overflows |= run.room != nullptr;
  if (run.calls.size() > 1) step_.grain = Grain::step;
  if (std::ranges::count(run.calls, Phase::update, &Call::phase) > 0) step_.purpose = Step::Purpose::training;
}

}  // namespace yoke::detail
