#include "yoke/codelets/instantiate.hpp"
#include "yoke/codelets/launch.cuh"
#include "yoke/codelets/update.hpp"

namespace yoke::detail {

template <class T, class Rule>
void Update<T, Rule>::cuda(CudaContext& context, InOut<T> w, In<T> dw, InOut<T, 2> state, In<double> rates,
                           In<double> squared_norm, Untimed<UpdateSettings> settings) {
  for_each(context, w.size(), [=] __device__(Index i) {
    UpdateFactors<T>(settings.value, rates, squared_norm).template apply<Rule>(i, w, dw, state);
  });
}

template <class T>
void SquaredNorm<T>::cuda(CudaContext& context, In<T> dw, In<double> before, Out<double> after) {
  constexpr Index columns = 1024;
  const Index count = dw.size();
  double* sums = context.workspace<double>(columns);
  sum_rows<double>(
      context, divide_up(count, columns), columns,
      [=] __device__(Index row, Index column) -> double {
        const double value = row * columns + column < count ? dw[row * columns + column] : 0;
        return value * value;
      },
      [=] __device__(Index column, double sum) { sums[column] = sum; });
  for_each_row(context, 1, [=] __device__(Index) {
    double sum = 0;
    for (Index column = Warp::lane(); column < columns; column += Warp::count) sum += sums[column];
    sum = Warp::sum(sum);
    if (Warp::lane() == 0) after[0] = sum + (before ? before[0] : 0);
  });
}

YOKE_INSTANTIATE(Update, SgdRule);
YOKE_INSTANTIATE(Update, MomentumRule);
YOKE_INSTANTIATE(Update, AdagradRule);
YOKE_INSTANTIATE(Update, AdamRule);
YOKE_INSTANTIATE(SquaredNorm);

}  // namespace yoke::detail
