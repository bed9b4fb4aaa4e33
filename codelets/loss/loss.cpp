#include "yoke/codelets/loss/loss.hpp"

#include "yoke/codelets/support/instantiate.hpp"

namespace yoke::detail {

template <class T, class F>
void LossPass<T, F>::cpu(CpuContext&, In<T, 2> y, In<std::int32_t> labels, In<T, 2> targets, Out<double> score,
                         Out<T, 2> dy, double batch) {
  Score total{};
  for (Index n = 0; n < y.extent(0); ++n)
    total += F::template score<Serial>(row(n, y, labels, targets, dy), T(1 / batch));
  if (score) score[0] = total.loss, score[1] = total.correct;
}

YOKE_INSTANTIATE(LossPass, CrossEntropyLoss);
YOKE_INSTANTIATE(LossPass, MseLoss);
YOKE_INSTANTIATE(LossPass, BceLoss);

}  // namespace yoke::detail
