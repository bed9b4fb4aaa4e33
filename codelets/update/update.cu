#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/launch.cuh"
#include "yoke/codelets/update/update.hpp"
#include "yoke/runtime/call_fusion.hpp"

namespace yoke::detail {
namespace {

/// The updates of several layers with the same factors. Each layer has a range of the kernel's blocks.
template <class T>
struct Updates {
  static constexpr int capacity = 8;
  struct Layer {
    InOut<T> w;
    const T* dw;
    InOut<T, 2> state;
    unsigned blocks;
  };

  In<double> rates, squared_norm;
  UpdateSettings settings;
  Layer layers[capacity];
  int count = 0;
  unsigned blocks = 0;

  void add(CudaContext& context, InOut<T> w, In<T> dw, InOut<T, 2> state) {
    layers[count] = {w, dw.data, state, blocks_for(context, w.size())};
    blocks += layers[count++].blocks;
  }
};

template <class T, class Rule>
__global__ void update_kernel(const __grid_constant__ Updates<T> updates) {
  unsigned block = blockIdx.x, which = 0;
  while (block >= updates.layers[which].blocks) block -= updates.layers[which++].blocks;
  const auto [w, dw, state, blocks] = updates.layers[which];
  await_earlier_kernels();
  const UpdateFactors<T> factors(updates.settings, updates.rates, updates.squared_norm);
  for (Index i = block * blockDim.x + threadIdx.x; i < w.size(); i += blocks * blockDim.x)
    w[i] = factors.template updated<Rule>(w[i], dw[i], state, i);
}

/// Neighbouring layers' updates in one kernel.
template <class T, class Rule>
bool update_together(CudaContext& context, PendingCalls& calls) {
  Updates<T> updates{};
  for (PendingCalls rest = calls; updates.count < updates.capacity; calls = rest) {
    const auto call = rest.take<Update<T, Rule>>();
    if (!call) break;
    const auto& [w, dw, state, rates, squared_norm, settings] = *call;
    if (updates.count == 0) updates = {rates, squared_norm, settings.value};
    if (rates.data != updates.rates.data || squared_norm.data != updates.squared_norm.data ||
        settings.value != updates.settings) {
      break;
    }
    updates.add(context, w, dw, state);
  }
  if (updates.count > 0) launch(context, update_kernel<T, Rule>, {updates.blocks}, updates);
  return updates.count > 0;
}

template <class... Rules>
bool update_together_by_any(CudaContext& context, PendingCalls& calls) {
  return (... || (update_together<float, Rules>(context, calls) || update_together<double, Rules>(context, calls)));
}

const CudaFusion fusion(update_together_by_any<SgdRule, MomentumRule, AdagradRule, AdamRule>);

}  // namespace

template <class T, class Rule>
void Update<T, Rule>::cuda(CudaContext& context, InOut<T> w, In<T> dw, InOut<T, 2> state, In<double> rates,
                           In<double> squared_norm, Untimed<UpdateSettings> settings) {
  Updates<T> updates{rates, squared_norm, settings.value};
  updates.add(context, w, dw, state);
  launch(context, update_kernel<T, Rule>, {updates.blocks}, updates);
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
