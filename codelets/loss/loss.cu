#include "yoke/codelets/loss/loss.hpp"
#include "yoke/codelets/matmul/matrix.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {
namespace {

constexpr int rows_per_block = 16;

/// A warp per row. Each block writes the sum of its rows' scores.
template <class S, class F>
__global__ void __launch_bounds__(rows_per_block* Warp::count)
    loss_kernel(const LossRows<S, F> rows, double* block_scores) {
  __shared__ Score scores[rows_per_block];
  const int warp = threadIdx.x / Warp::count;
  const Index n = Index{blockIdx.x} * rows_per_block + warp;
  Score score{};
  await_earlier_kernels();
  if (n < rows.y.extent(0)) score = rows.template score<Warp>(n);
  if (!block_scores) return;
  if (Warp::lane() == 0) scores[warp] = score;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int other = 1; other < rows_per_block; ++other) score += scores[other];
  block_scores[2 * blockIdx.x] = score.loss;
  block_scores[2 * blockIdx.x + 1] = score.correct;
}

}  // namespace

template <class S, class F>
void LossPass<S, F>::cuda(CudaContext& context, In<S, 2> y, In<std::int32_t> labels, In<T, 2> targets,
                          In<std::int32_t> lengths, Out<double> score, Out<S, 2> dy, Index positions, double batch) {
  const Index blocks = divide_up(y.extent(0), rows_per_block);
  double* block_scores = score && blocks > 1 ? context.workspace<double>(2 * blocks) : score.data;
  launch(context, loss_kernel<S, F>, {dim3(blocks), rows_per_block * Warp::count},
         LossRows<S, F>{y, labels, targets, lengths, dy, positions, 1 / batch}, block_scores);
  if (block_scores != score.data) sum_columns(context, block_scores, blocks, 2, score.data);
}

YOKE_INSTANTIATE_WITH_BF16(LossPass, CrossEntropyLoss);
YOKE_INSTANTIATE_WITH_BF16(LossPass, MseLoss);
YOKE_INSTANTIATE_WITH_BF16(LossPass, BceLoss);

}  // namespace yoke::detail
