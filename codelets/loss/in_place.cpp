#include "yoke/codelets/loss/in_place.hpp"

#include "yoke/codelets/loss/loss.hpp"
#include "yoke/codelets/loss/token_loss.hpp"

namespace yoke::detail {
namespace {

template <Codelet... K>
bool is_one_of(const Call& call) {
  return (... || (call.bodies->cpu == &Binding<K>::template invoke<CpuContext, K::cpu>));
}

template <class... S>
bool is_cross_entropy(const Call& call) {
  return is_one_of<TokenLossBackward<S>..., LossPass<S, CrossEntropyLoss>...>(call);
}

}  // namespace

std::optional<LogitsAndGradient> overwritable_logits(const Call& call) {
  constexpr LogitsAndGradient positions{0, 5};
  if (is_cross_entropy<BFloat16, float, double>(call) && call.operands[positions.gradient].tensor) return positions;
  return std::nullopt;
}

}  // namespace yoke::detail
