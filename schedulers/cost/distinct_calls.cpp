#include "yoke/schedulers/cost/distinct_calls.hpp"

#include <unordered_map>

#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::detail {
namespace {

/// For each temporary that has been written, the one that holds its value: itself, or that of an equal call.
using Holders = std::unordered_map<std::shared_ptr<Storage>, std::shared_ptr<Storage>>;

bool makes_temporary(const Operand& operand) {
  return operand.tensor && operand.access == Access::write &&
         operand.tensor.storage()->role() == Storage::Role::temporary;
}

bool can_replace(const Operand& by, const Operand& result, const Holders& holders) {
  if (!result.tensor || result.access == Access::read) return true;
  // Integers may be indices or lengths, for which only the right values are safe.
  if (!is_floating(result.tensor.dtype())) return false;
  if (!makes_temporary(result)) return true;
  const std::shared_ptr<Storage>&own = result.tensor.storage(), &other = by.tensor.storage();
  const auto holder = holders.find(own);  // another call may have written another part
  return makes_temporary(by) && own->bytes() == other->bytes() && result.tensor.offset() == by.tensor.offset() &&
         (holder == holders.end() || holder->second == other);
}

/// Lets the results of `earlier` stand for those of `repeat`, if they all can.
bool replace_results(const Call& earlier, const Call& repeat, Holders& holders) {
  for (std::size_t i = 0; i < repeat.operands.size(); ++i) {
    if (!can_replace(earlier.operands[i], repeat.operands[i], holders)) return false;
  }
  for (std::size_t i = 0; i < repeat.operands.size(); ++i) {
    if (makes_temporary(repeat.operands[i]))
      holders[repeat.operands[i].tensor.storage()] = earlier.operands[i].tensor.storage();
  }
  return true;
}

void use_holders(Call& call, Holders& holders) {
  for (Operand& operand : call.operands) {
    Tensor& tensor = operand.tensor;
    if (makes_temporary(operand)) holders.try_emplace(tensor.storage(), tensor.storage());
    if (const auto holder = holders.find(tensor.storage()); holder != holders.end())
      tensor = Tensor(holder->second, tensor.dtype(), tensor.shape(), tensor.offset());
  }
}

}  // namespace

std::vector<Run> distinct_calls(std::vector<Run> runs, const std::function<bool(const Call&)>& wanted) {
  Holders holders;
  std::unordered_map<std::uint64_t, Call> first_calls;  // by footprint
  for (Run& run : runs) {
    std::vector<Call> kept;
    for (Call& call : run.calls) {
      const auto first = first_calls.find(call.footprint);
      if (!wanted(call) || (first != first_calls.end() && replace_results(first->second, call, holders))) continue;
      use_holders(call, holders);
      first_calls.try_emplace(call.footprint, call);
      kept.push_back(std::move(call));
    }
    run.calls = std::move(kept);
  }
  std::erase_if(runs, [](const Run& run) { return run.calls.empty(); });
  return runs;
}

}  // namespace yoke::detail
