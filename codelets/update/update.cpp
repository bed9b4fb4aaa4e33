#include "yoke/codelets/update/update.hpp"

#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class T, class Rule>
void Update<T, Rule>::cpu(CpuContext& context, InOut<T> w, In<T> dw, InOut<T, 2> state, In<double> rates,
                          In<double> squared_norm, Untimed<UpdateSettings> settings) {
  const UpdateFactors<T> factors(settings.value, rates, squared_norm);
  for_each(context, w.size(), [=](Index i) { factors.template apply<Rule>(i, w, dw, state); });
}

template <class T>
void SquaredNorm<T>::cpu(CpuContext&, In<T> dw, In<double> before, Out<double> after) {
  vectorized([=] {
    double sum = before ? before[0] : 0;
    const Index count = dw.size();
#pragma omp simd reduction(+ : sum)
    for (Index i = 0; i < count; ++i) sum += static_cast<double>(dw[i]) * dw[i];
    after[0] = sum;
  });
}

YOKE_INSTANTIATE(Update, SgdRule);
YOKE_INSTANTIATE(Update, MomentumRule);
YOKE_INSTANTIATE(Update, AdagradRule);
YOKE_INSTANTIATE(Update, AdamRule);
YOKE_INSTANTIATE(SquaredNorm);

}  // namespace yoke::detail
