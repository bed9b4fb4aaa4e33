// A small last dense layer's forward pass, the loss and that layer's backward pass in one kernel. The blocks of a
// cluster share out the inputs. They exchange their parts of the outputs, and each then works out the whole loss.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

#include <cuda_pipeline.h>

#include "yoke/codelets/loss/fused_loss.cuh"
#include "yoke/codelets/matmul/dense.hpp"
#include "yoke/codelets/support/cluster.cuh"

namespace yoke::detail {
namespace {

constexpr int warps = 16, threads = warps * Warp::count;
/// In multiplications per pass: what a block should get, and the most with which this beats three kernels.
constexpr Index block_work = 8192, most_block_work = 50'000;

template <class T>
struct Head {
  const T *x, *w, *b, *targets;
  const std::int32_t* labels;
  T *dx, *dw, *db;
  double* score;
  FusedActivation activation;
  FusedLoss<T> loss;
  int samples, inputs, units;
  int blocks, span;  ///< a block has `span` inputs, or fewer at the end

  /// Odd, so that the entries of a column lie in different banks.
  YOKE_HOST_DEVICE int pitch() const { return span | 1; }
  /// The block's columns of x and of w, every block's part of the outputs, y and dz.
  Index shared_values() const { return (samples + units) * Index{pitch()} + (blocks + 2) * Index{samples} * units; }
};

/// The sum over k < count of a[k * a_stride] * b[k * b_stride].
template <class T>
__device__ T dot(int count, const T* a, int a_stride, const T* b, int b_stride) {
  T sum = 0;
#pragma unroll 5
  for (int k = 0; k < count; ++k) sum += a[k * a_stride] * b[k * b_stride];
  return sum;
}

template <class T>
__global__ void __launch_bounds__(threads, 1) head_kernel(const Head<T> p) {
#if __CUDA_ARCH__ >= 900
  extern __shared__ __align__(16) unsigned char shared[];
  __shared__ ClusterExchange exchange;
  __shared__ Score scores[warps];
  const int warp = threadIdx.x / Warp::count, lane = Warp::lane(), pitch = p.pitch(), outputs = p.samples * p.units;
  const int first = blockIdx.x * p.span, width = max(min(p.span, p.inputs - first), 0);
  T *x = reinterpret_cast<T*>(shared), *w = x + p.samples * pitch, *parts = w + p.units * pitch;
  T *y = parts + p.blocks * outputs, *dz = y + outputs;
  exchange.open(p.blocks);
  await_earlier_kernels();

  for (int row = warp; row < p.samples + p.units; row += warps) {
    const T* from = (row < p.samples ? p.x + row * p.inputs : p.w + (row - p.samples) * p.inputs) + first;
#pragma unroll 1
    for (int i = lane; i < width; i += Warp::count) __pipeline_memcpy_async(x + row * pitch + i, from + i, sizeof(T));
  }
  __pipeline_commit();
  // The loss's inputs arrive meanwhile: lane k keeps the label of this warp's sample k, and the bias of unit k.
  const int own_sample = warp + lane * warps, label = p.labels && own_sample < p.samples ? p.labels[own_sample] : 0;
  const T bias = p.b && lane < p.units ? p.b[lane] : 0;
  __pipeline_wait_prior(0);
  __syncthreads();

  constexpr int quad = 4;  // threads to an output
  for (int output = threadIdx.x / quad, k = lane % quad; output < outputs; output += threads / quad) {
    T sum = dot((width - k + quad - 1) / quad, x + output / p.units * pitch + k, quad, w + output % p.units * pitch + k,
                quad);
    for (int distance = 1; distance < quad; distance *= 2) sum += __shfl_xor_sync(0xfU << (lane - k), sum, distance);
#pragma unroll 1
    for (int block = k; block < p.blocks; block += quad)
      exchange.send(p.blocks, 0, block, parts + blockIdx.x * outputs + output, sum);
  }
  exchange.receive(p.blocks, 0, p.blocks * outputs * sizeof(T));

  Score score{};
  for (int n = warp; n < p.samples; n += warps) {
    const int start = n * p.units;
    if (lane < p.units) {
      T sum = bias;
      for (int block = 0; block < p.blocks; ++block) sum += parts[block * outputs + start + lane];
      y[start + lane] = value_of(p.activation, sum);
    }
    __syncwarp();
    score += p.loss.score(
        {y + start, p.units, __shfl_sync(~0U, label, n / warps), p.targets ? p.targets + start : nullptr, dz + start},
        p.activation);
  }
  if (lane == 0) scores[warp] = score;
  // The outputs may lie where the targets did, which every block must have read first.
  __syncthreads();
  exchange.close(p.blocks);

  for (int entry = threadIdx.x; entry < (p.units + (p.dx ? p.samples : 0)) * width; entry += threads) {
    const int row = entry / width, i = entry % width, n = row - p.units;
    if (row < p.units) {
      p.dw[row * p.inputs + first + i] = dot(p.samples, dz + row, p.units, x + i, pitch);
    } else {
      p.dx[n * p.inputs + first + i] = dot(p.units, dz + n * p.units, 1, w + i, pitch);
    }
  }
  if (blockIdx.x + 1 != p.blocks || warp + 1 != warps) return;  // the warp with the least to do
  score = lane < warps ? scores[lane] : Score{};
  score = {Warp::sum(score.loss), Warp::sum(score.correct)};
  if (lane == 0) p.score[0] = score.loss, p.score[1] = score.correct;
  if (p.db && lane < p.units) {
    T sum = 0;
    for (int n = 0; n < p.samples; ++n) sum += dz[n * p.units + lane];
    p.db[lane] = sum;
  }
#endif
}

template <class T>
bool run_head(CudaContext& context, Parts parts) {
  FusedLoss<T> loss;
  const auto forward = parts.take<DenseForward<T>>();
  const auto scoring = loss.take(parts);
  const auto backward = parts.take<DenseBackward<T>>();
  if (!forward || !scoring || !backward) return false;
  const auto& [x, w, b, y, activation, precision] = *forward;
  const auto& [same_y, labels, targets, lengths, score, scored_dy, positions, batch] = *scoring;
  const auto& [same_x, same_w, saved_y, dy, dx, dw, db, same_activation, same_precision] = *backward;
  const Index samples = x.extent(0), inputs = x.extent(1), units = y.extent(1), work = samples * inputs * units;
  if (units > Warp::count || samples > 4 * warps) return false;

  const ClusterLimits& limits = cluster_limits(context, head_kernel<T>, threads);
  const int blocks = std::bit_floor(std::min<std::uint64_t>(limits.blocks, divide_up(work, block_work)));
  if (blocks == 0 || work > blocks * most_block_work) return false;
  const Head<T> head{x.data,
                     w.data,
                     b.data,
                     targets.data,
                     labels.data,
                     dx.data,
                     dw.data,
                     db.data,
                     score.data,
                     activation,
                     loss,
                     static_cast<int>(samples),
                     static_cast<int>(inputs),
                     static_cast<int>(units),
                     blocks,
                     static_cast<int>(divide_up(inputs, blocks))};
  const std::size_t shared_bytes = head.shared_values() * sizeof(T);
  if (shared_bytes > limits.shared_bytes) return false;
  launch(context, head_kernel<T>, {dim3(blocks), threads, shared_bytes, static_cast<unsigned>(blocks)}, head);
  return true;
}

}  // namespace

bool run_dense_head(CudaContext& context, Parts parts, int) {
  return run_head<float>(context, parts) || run_head<double>(context, parts);
}

}  // namespace yoke::detail
