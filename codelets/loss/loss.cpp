#include "yoke/codelets/loss/loss.hpp"

#include "yoke/codelets/support/instantiate.hpp"

namespace yoke::detail {

template <class S, class F>
void LossPass<S, F>::cpu(CpuContext&, In<S, 2> y, In<std::int32_t> labels, In<T, 2> targets, In<std::int32_t> lengths,
                         Out<double> score, Out<S, 2> dy, Index positions, double batch) {
  const LossRows<S, F> rows{y, labels, targets, lengths, dy, positions, 1 / batch};
  Score total{};
  for (Index n = 0; n < y.extent(0); ++n) total += rows.template score<Serial>(n);
  if (score) score[0] = total.loss, score[1] = total.correct;
}

YOKE_INSTANTIATE_WITH_BF16(LossPass, CrossEntropyLoss);
YOKE_INSTANTIATE_WITH_BF16(LossPass, MseLoss);
YOKE_INSTANTIATE_WITH_BF16(LossPass, BceLoss);

}  // namespace yoke::detail
