#include "yoke/codelets/loss/in_place.hpp"

#include "yoke/codelets/loss/loss.hpp"
#include "yoke/codelets/loss/token_loss.hpp"
#include "yoke/runtime/fused_kernel.hpp"

namespace yoke::detail {
namespace {

template <class... S>
bool is_cross_entropy(const Call& call) {
  return (... || (is_call_of<TokenLossBackward<S>>(call) || is_call_of<LossPass<S, CrossEntropyLoss>>(call)));
}

}  // namespace

std::optional<LogitsAndGradient> overwritable_logits(const Call& call) {
  constexpr LogitsAndGradient positions{0, 5};
  if (is_cross_entropy<BFloat16, float, double>(call) && call.operands[positions.gradient].tensor) return positions;
  return std::nullopt;
}

}  // namespace yoke::detail
