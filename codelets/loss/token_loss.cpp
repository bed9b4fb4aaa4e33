#include "yoke/codelets/loss/token_loss.hpp"

#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class S>
void TokenLossForward<S>::cpu(CpuContext& context, In<S, 2> logits, In<std::int32_t> labels, In<T> weights,
                              Out<T> losses, Out<T, 2> sums, Untimed<TokenLossSettings> settings) {
  const LabelledRows<S> rows{logits, labels, weights, settings.value};
  for_each_row(context, logits.extent(0), logits.extent(1),
               [=](Index n) { rows.template forward<Serial>(n, losses, sums); });
}

template <class S>
void TokenLossBackward<S>::cpu(CpuContext& context, In<S, 2> logits, In<std::int32_t> labels, In<T> weights,
                               In<T, 2> sums, In<T> dlosses, Out<S, 2> dlogits, Untimed<TokenLossSettings> settings) {
  const LabelledRows<S> rows{logits, labels, weights, settings.value};
  for_each_row(context, logits.extent(0), logits.extent(1),
               [=](Index n) { rows.template backward<Serial>(n, sums, dlosses, dlogits); });
}

YOKE_INSTANTIATE_WITH_BF16(TokenLossForward);
YOKE_INSTANTIATE_WITH_BF16(TokenLossBackward);

}  // namespace yoke::detail
