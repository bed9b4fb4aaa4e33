#include "yoke/codelets/loss/loss.hpp"
#include "yoke/codelets/matmul/matrix.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {
namespace {

constexpr int samples_per_block = 16;

/// A warp per sample. Each block writes the sum of its samples' scores.
template <class T, class F>
__global__ void __launch_bounds__(samples_per_block* Warp::count)
    loss_kernel(In<T, 2> y, In<std::int32_t> labels, In<T, 2> targets, double* block_scores, Out<T, 2> dy, T scale) {
  __shared__ Score scores[samples_per_block];
  const int warp = threadIdx.x / Warp::count;
  const Index n = Index{blockIdx.x} * samples_per_block + warp;
  Score score{};
  await_earlier_kernels();
  if (n < y.extent(0)) score = F::template score<Warp>(LossPass<T, F>::row(n, y, labels, targets, dy), scale);
  if (!block_scores) return;
  if (Warp::lane() == 0) scores[warp] = score;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int other = 1; other < samples_per_block; ++other) score += scores[other];
  block_scores[2 * blockIdx.x] = score.loss;
  block_scores[2 * blockIdx.x + 1] = score.correct;
}

}  // namespace

template <class T, class F>
void LossPass<T, F>::cuda(CudaContext& context, In<T, 2> y, In<std::int32_t> labels, In<T, 2> targets,
                          Out<double> score, Out<T, 2> dy, double batch) {
  const Index blocks = divide_up(y.extent(0), samples_per_block);
  double* block_scores = score && blocks > 1 ? context.workspace<double>(2 * blocks) : score.data;
  launch(context, loss_kernel<T, F>, {dim3(blocks), samples_per_block * Warp::count}, y, labels, targets, block_scores,
         dy, T(1 / batch));
  if (block_scores != score.data) sum_columns(context, block_scores, blocks, 2, score.data);
}

YOKE_INSTANTIATE(LossPass, CrossEntropyLoss);
YOKE_INSTANTIATE(LossPass, MseLoss);
YOKE_INSTANTIATE(LossPass, BceLoss);

}  // namespace yoke::detail
