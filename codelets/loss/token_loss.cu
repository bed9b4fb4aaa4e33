#include <cuda/std/limits>

#include "yoke/codelets/loss/token_loss.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/pack.cuh"

namespace yoke::detail {
namespace {

// A vocabulary's row gets a block, which reads it once, in packs.

template <class S>
bool suits_blocks(const LabelledRows<S>& rows, const S* other = nullptr) {
  const Index width = rows.logits.extent(1);
  return rows.settings.smoothing == 0 && width >= 2048 && fits_packs<stored_lanes<S>>(width, rows.logits.data, other);
}

/// The fast exponential errs by less than the rounding of a bf16 logit.
template <class S, class T>
__device__ T exp_below(T x, T most) {
  if constexpr (is_narrow<S>) return __expf(x - most);
  return std::exp(x - most);
}

template <class S, class T = Computed<S>>
__global__ void token_loss_kernel(LabelledRows<S> rows, Out<T> losses, Out<T, 2> sums) {
  constexpr int lanes = stored_lanes<S>, warps = block_threads / Warp::count;
  __shared__ T mosts[warps], parts[warps];
  await_earlier_kernels();
  const Index n = blockIdx.x;
  const int classes = rows.labels[n] == rows.settings.ignored ? 0 : rows.settings.classes;
  T most = cuda::std::numeric_limits<T>::lowest(), sum = 0;
  const auto raise_to = [&](T larger) { sum *= exp_below<S>(most, larger), most = larger; };
#pragma unroll 4
  for (int first = threadIdx.x * lanes; first < classes; first += block_threads * lanes) {
    const Pack<S, lanes> pack = load_pack<lanes>(&rows.logits(n, first));
    T values[lanes], larger = most;
#pragma unroll
    for (int l = 0; l < lanes; ++l) larger = fmax(larger, values[l] = first + l < classes ? T(pack.at[l]) : -INFINITY);
    raise_to(larger);
#pragma unroll
    for (const T value : values) sum += exp_below<S>(value, most);
  }
  raise_to(Warp::max(most));
  sum = Warp::sum(sum);
  if (Warp::lane() == 0) mosts[threadIdx.x / Warp::count] = most, parts[threadIdx.x / Warp::count] = sum;
  __syncthreads();
  if (threadIdx.x > 0) return;
  for (int warp = 1; warp < warps; ++warp) {
    raise_to(fmax(most, mosts[warp]));
    sum += parts[warp] * exp_below<S>(mosts[warp], most);
  }
  losses[n] = classes > 0 ? rows.own_loss(n, most, sum) : 0, sums(n, 0) = most, sums(n, 1) = sum;
}

template <class S, class T = Computed<S>>
__global__ void token_gradient_kernel(LabelledRows<S> rows, In<T, 2> sums, In<T> dlosses, Out<S, 2> dlogits) {
  constexpr int lanes = stored_lanes<S>;
  await_earlier_kernels();
  const Index n = blockIdx.x;
  const int label = rows.labels[n], classes = label == rows.settings.ignored ? 0 : rows.settings.classes;
  const T own = dlosses[n] * rows.own_share(label), most = sums(n, 0), scale = own / sums(n, 1);
#pragma unroll 4
  for (int first = threadIdx.x * lanes; first < dlogits.extent(1); first += block_threads * lanes) {
    Pack<S, lanes> pack = load_pack<lanes>(&rows.logits(n, first));
#pragma unroll
    for (int l = 0; l < lanes; ++l)
      store(pack.at[l],
            first + l < classes ? scale * exp_below<S>(T(pack.at[l]), most) - (first + l == label ? own : 0) : 0);
    store_pack(&dlogits(n, first), pack);
  }
}

}  // namespace

template <class S>
void TokenLossForward<S>::cuda(CudaContext& context, In<S, 2> logits, In<std::int32_t> labels, In<T> weights,
                               Out<T> losses, Out<T, 2> sums, Untimed<TokenLossSettings> settings) {
  const LabelledRows<S> rows{logits, labels, weights, settings.value};
  if (suits_blocks(rows)) return launch(context, token_loss_kernel<S>, {dim3(logits.extent(0))}, rows, losses, sums);
  for_each_row(context, logits.extent(0), [=] __device__(Index n) { rows.template forward<Warp>(n, losses, sums); });
}

template <class S>
void TokenLossBackward<S>::cuda(CudaContext& context, In<S, 2> logits, In<std::int32_t> labels, In<T> weights,
                                In<T, 2> sums, In<T> dlosses, Out<S, 2> dlogits, Untimed<TokenLossSettings> settings) {
  const LabelledRows<S> rows{logits, labels, weights, settings.value};
  if (suits_blocks<S>(rows, dlogits.data))
    return launch(context, token_gradient_kernel<S>, {dim3(logits.extent(0))}, rows, sums, dlosses, dlogits);
  for_each_row(context, logits.extent(0),
               [=] __device__(Index n) { rows.template backward<Warp>(n, sums, dlosses, dlogits); });
}

YOKE_INSTANTIATE_WITH_BF16(TokenLossForward);
YOKE_INSTANTIATE_WITH_BF16(TokenLossBackward);

}  // namespace yoke::detail
