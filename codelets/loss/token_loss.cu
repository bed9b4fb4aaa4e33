#include "yoke/codelets/loss/token_loss.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {

template <class T>
void TokenLossForward<T>::cuda(CudaContext& context, In<T, 2> logits, In<std::int32_t> labels, In<T> weights,
                               Out<T> losses, Out<T, 2> sums, Untimed<TokenLossSettings> settings) {
  const LabelledRows<T> rows{logits, labels, weights, settings.value};
  for_each_row(context, logits.extent(0), [=] __device__(Index n) { rows.template forward<Warp>(n, losses, sums); });
}

template <class T>
void TokenLossBackward<T>::cuda(CudaContext& context, In<T, 2> logits, In<std::int32_t> labels, In<T> weights,
                                In<T, 2> sums, In<T> dlosses, Out<T, 2> dlogits, Untimed<TokenLossSettings> settings) {
  const LabelledRows<T> rows{logits, labels, weights, settings.value};
  for_each_row(context, logits.extent(0),
               [=] __device__(Index n) { rows.template backward<Warp>(n, sums, dlosses, dlogits); });
}

YOKE_INSTANTIATE(TokenLossForward);
YOKE_INSTANTIATE(TokenLossBackward);

}  // namespace yoke::detail
