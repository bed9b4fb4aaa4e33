#include "yoke/training/position_check.hpp"

#include <cmath>
#include <set>

#include <fmt/core.h>

#include "yoke/graph/lowering.hpp"
#include "yoke/graph/passes/optimize.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::detail {

PositionCheck::PositionCheck(const Runtime& runtime, Graph& graph, const std::vector<Value>& batch, Index samples)
    : calls_(runtime, {samples}) {
  const std::unordered_set<int> known = computed_from(graph, batch);
  std::vector<PositionRange> ranges = graph.ranges;
  std::erase_if(ranges, [&](const PositionRange& range) { return !known.contains(range.positions.id()); });
  std::vector<Value> wanted;
  std::ranges::transform(ranges, std::back_inserter(wanted), &PositionRange::positions);
  std::vector<Node> nodes;
  std::ranges::copy_if(graph.nodes, std::back_inserter(nodes),
                       [](const Node& node) { return !node.operation->has_effect(); });
  prune(nodes, wanted);

  Lowering lowering(graph, calls_, 0);
  lowering.emit(nodes);
  std::set<std::shared_ptr<Storage>> storages;
  for (const auto& [positions, least, end, noun, ignored, origin] : ranges) {
    checked_.push_back(
        {lowering.tensor_of(positions), positions.type().is_per_sample() ? positions.shape().size() : 0, least, end,
         ignored, std::string(noun),
         origin.type.empty() ? "the " + origin.layer : fmt::format("layer {} ({})", origin.layer, origin.type)});
    storages.insert(checked_.back().positions.storage());
  }
  for (const auto& [call, shard] : calls_.nodes()) {
    for (const Operand& operand : call.operands) storages.insert(operand.tensor.storage());
  }
  storages.erase(nullptr);
  storages_.assign(storages.begin(), storages.end());
}

void PositionCheck::run(Index first_sample) const {
  Memory memory{{nullptr, nullptr}};
  std::exception_ptr failure;
  // A persistent tensor is lent only for the duration of a call, so each nests the rest.
  const std::function<void()> borrow_next = [&] {
    const auto next = std::ranges::find_if(storages_, [&](const auto& storage) {
      return storage->role() == Storage::Role::persistent && !memory.contains(storage.get());
    });
    if (next != storages_.end()) {
      return (*next)->look_at([&](const std::byte* bytes) {
        memory[next->get()] = const_cast<std::byte*>(bytes);
        borrow_next();
      });
    }
    try {
      compute(memory, first_sample);
    } catch (...) {
      failure = std::current_exception();
    }
  };
  borrow_next();
  if (failure) std::rethrow_exception(failure);
}

void PositionCheck::compute(Memory& memory, Index first_sample) const {
  CpuContext context;
  for (const auto& storage : storages_) {
    if (!memory.contains(storage.get())) memory[storage.get()] = context.workspace<std::byte>(storage->bytes());
  }
  const auto address_of = [&](const Tensor& tensor) { return memory.at(tensor.storage().get()) + tensor.offset(); };
  for (const auto& [call, shard] : calls_.nodes()) {
    std::vector<void*> operands;
    operands.reserve(call.operands.size());
    for (const Operand& operand : call.operands) operands.push_back(address_of(operand.tensor));
    call.bodies->cpu(context, call, operands.data());
  }

  for (const auto& [positions, per_sample, least, end, ignored, noun, layer] : checked_) {
    const Array values =
        Array::borrowed(positions.dtype(), positions.shape(), address_of(positions)).converted(DType::f64);
    for (Index i = 0; i < values.size(); ++i) {
      const double value = values.as<double>()[i];
      if ((value >= least && value < end && value == std::floor(value)) || value == ignored) continue;
      throw InputError(
          fmt::format("{}: {} {} {}, but it must be a whole number from {} to {}", layer,
                      per_sample > 0 ? fmt::format("sample {} has", first_sample + i / per_sample) : "it is given",
                      noun, value, least, end - 1));
    }
  }
}

}  // namespace yoke::detail
