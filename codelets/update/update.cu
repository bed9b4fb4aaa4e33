#include "yoke/codelets/fused_kernels.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/pack.cuh"
#include "yoke/codelets/update/update.hpp"

namespace yoke::detail {
namespace {

/// The updates of several layers with the same settings. Each layer has a range of the kernel's blocks.
template <class T>
struct Updates {
  static constexpr int capacity = 32;
  struct Layer {
    InOut<T> w;
    const T* dw;
    InOut<T, 2> state;
    In<double> rates;
    unsigned blocks;
    bool is_packed;
  };

  In<double> squared_norm;
  UpdateSettings settings;
  Layer layers[capacity];
  int count = 0;
  unsigned blocks = 0;

  void add(CudaContext& context, InOut<T> w, In<T> dw, InOut<T, 2> state, In<double> rates) {
    // A small layer is quicker with more threads.
    const bool is_packed = w.size() >= 1 << 16 && fits_packs<stored_lanes<T>>(w.size(), w.data, dw.data, state.data);
    layers[count] = {
        w,        dw.data, state, rates, blocks_for(context, is_packed ? w.size() / stored_lanes<T> / 2 : w.size()),
        is_packed};
    blocks += layers[count++].blocks;
  }
};

template <class T, class Rule>
__global__ void update_kernel(const __grid_constant__ Updates<T> updates) {
  unsigned block = blockIdx.x, which = 0;
  while (block >= updates.layers[which].blocks) block -= updates.layers[which++].blocks;
  const auto [w, dw, state, rates, blocks, is_packed] = updates.layers[which];
  await_earlier_kernels();
  const UpdateFactors<T> factors(updates.settings, rates, updates.squared_norm);
  const Index first = block * blockDim.x + threadIdx.x, stride = blocks * blockDim.x, size = w.size();
  if (!is_packed) {
    for (Index i = first; i < size; i += stride) w[i] = factors.template updated<Rule>(w[i], dw[i], state, i);
    return;
  }
  constexpr int lanes = stored_lanes<T>;
  for (Index i = first * lanes; i < size; i += stride * lanes) {
    Pack<T, lanes> weights = load_pack<lanes>(&w[i]), moments[2];
    const Pack<T, lanes> gradients = load_pack<lanes>(dw + i);
    for (int row = 0; row < Rule::moments; ++row) moments[row] = load_pack<lanes>(&state[row * size + i]);
#pragma unroll
    for (int lane = 0; lane < lanes; ++lane)
      weights.at[lane] =
          factors.template updated<Rule>(weights.at[lane], gradients.at[lane], {moments[0].at, {2, lanes}}, lane);
    store_pack(&w[i], weights);
    for (int row = 0; row < Rule::moments; ++row) store_pack(&state[row * size + i], moments[row]);
  }
}

template <class T, class Rule>
bool run_alike(CudaContext& context, Parts parts) {
  Updates<T> updates{};
  while (const auto call = parts.take<Update<T, Rule>>()) {
    const auto& [w, dw, state, rates, squared_norm, settings] = *call;
    if (updates.count == 0 || updates.count == updates.capacity) updates = {squared_norm, settings.value};
    updates.add(context, w, dw, state, rates);
    if (updates.count == updates.capacity || parts.empty())
      launch(context, update_kernel<T, Rule>, {updates.blocks}, updates);
  }
  return parts.empty();
}

template <class... Rules>
bool run_any(CudaContext& context, const Parts& parts) {
  return (... || (run_alike<float, Rules>(context, parts) || run_alike<double, Rules>(context, parts)));
}

}  // namespace

bool run_updates(CudaContext& context, Parts parts, int) {
  return run_any<SgdRule, MomentumRule, AdagradRule, AdamRule>(context, parts);
}

template <class T, class Rule>
void Update<T, Rule>::cuda(CudaContext& context, InOut<T> w, In<T> dw, InOut<T, 2> state, In<double> rates,
                           In<double> squared_norm, Untimed<UpdateSettings> settings) {
  Updates<T> updates{squared_norm, settings.value};
  updates.add(context, w, dw, state, rates);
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
