#include <cooperative_groups.h>
#include <cuda/std/utility>

#include "yoke/codelets/elementwise/convert.hpp"
#include "yoke/codelets/recurrent/recurrent.hpp"
#include "yoke/codelets/recurrent/recurrent_resident.hpp"
#include "yoke/codelets/support/pack.cuh"
#include "yoke/codelets/support/tensor_cores.cuh"

// A step multiplies a few samples by a wide matrix, so its time is latency. The warps of a block therefore share out
// the depth of one small tile, and load it straight into their registers. One kernel takes all the steps, so that the
// weights stay there. Between two steps its blocks meet at a barrier, and meanwhile do what the others need not wait
// for.
namespace yoke::detail {
namespace {

constexpr int warps = block_threads / Warp::count, depth_at_once = 32, blocks_per_multiprocessor = 2;

/// A tile of `16 * Down` rows of a, times `Across` groups of 8 rows of the weights that lie `apart`. Each has `depth`
/// columns. The order of a sum's terms is free, so each thread takes eight neighbours for its share of two products.
template <int Down, int Across>
class StepProduct {
 public:
  using Sums = float[warps][16 * Down][8 * Across + 1];

  __device__ StepProduct(Sums& of_warps, const BFloat16* weights, int apart, int depth)
      : of_warps_(of_warps), weights_(weights), apart_(apart), depth_(depth) {
    load_weights(0);
  }

  /// The whole block must call it. Rows of a from `rows` on repeat the last.
  __device__ void compute(const BFloat16* a, int rows, Index row_stride) {
    float sums[Down][Across][4] = {};
    for (int start = 0; start < depth_; start += parts * stride) {
      if (depth_ > parts * stride) load_weights(start);
#pragma unroll
      for (int n = 0; n < parts * Down; ++n) {
        const int part = n / Down, i = n % Down, k = column_of(start, part);
        const uint4 upper = load(a + min(16 * i + row(), rows - 1) * row_stride, k),
                    lower = load(a + min(16 * i + row() + 8, rows - 1) * row_stride, k);
#pragma unroll
        for (int j = 0; j < Across; ++j) {
          multiply_add(sums[i][j], {upper.x, lower.x, upper.y, lower.y}, right_[part][j].x, right_[part][j].y);
          multiply_add(sums[i][j], {upper.z, lower.z, upper.w, lower.w}, right_[part][j].z, right_[part][j].w);
        }
      }
    }
#pragma unroll
    for (int n = 0; n < Down * Across * 4; ++n) {
      const int i = n / 4 / Across, j = n / 4 % Across;
      of_warps_[warp()][16 * i + row() + n % 4 / 2 * 8][8 * j + Warp::lane() % 4 * 2 + n % 2] = sums[i][j][n % 4];
    }
    __syncthreads();
  }

  __device__ float at(int row, int column) const {
    float sum = 0;
#pragma unroll
    for (const auto& own : of_warps_) sum += own[row][column];
    return sum;
  }

 private:
  /// The registers hold so many parts of the depth, which lie `stride` apart: together, all of 512 units' weights.
  static constexpr int parts = Down == 1 ? 8 : 2, stride = warps * depth_at_once;

  __device__ static int warp() { return threadIdx.x / Warp::count; }
  __device__ static int row() { return Warp::lane() / 4; }
  __device__ static int column_of(int start, int part) {
    return start + part * stride + warp() * depth_at_once + Warp::lane() % 4 * 8;
  }

  /// Past the L1 cache, since other blocks write a.
  __device__ uint4 load(const BFloat16* row, int k) const {
    return k < depth_ ? __ldcg(reinterpret_cast<const uint4*>(row + k)) : uint4{};
  }

  __device__ void load_weights(int start) {
#pragma unroll
    for (int n = 0; n < parts * Across; ++n)
      right_[n / Across][n % Across] =
          load(weights_ + (n % Across * apart_ + row()) * depth_, column_of(start, n / Across));
  }

  Sums& of_warps_;
  const BFloat16* weights_;
  int apart_, depth_;
  uint4 right_[parts][Across];
};

/// The samples of one launch.
struct Samples {
  int first, end;
};

/// A block has 32 samples and 8 units. `before` and `after` take turns to hold a step's outputs in bf16.
template <class Cell>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    forward_kernel(Samples samples, ForwardSweep<float> p, const BFloat16* weights, BFloat16* before, BFloat16* after) {
  using Product = StepProduct<2, Cell::gates>;
  __shared__ typename Product::Sums sums;
  const auto grid = cooperative_groups::this_grid();
  const int units = p.h.extent(1), first = samples.first + blockIdx.y * 32, row = threadIdx.x / 8,
            column = threadIdx.x % 8;
  const int n = min(first + row, samples.end - 1), j = blockIdx.x * 8 + column, length = p.lengths[n];
  const bool has_sample = first + row < samples.end;
  Product product(sums, weights + blockIdx.x * 8 * units, units, units);
  float gates[Cell::gates], shares[Cell::gates] = {}, b_ih[Cell::gates], b_hh[Cell::gates], state = 0;
  Index at = n * p.lengths.steps;
#pragma unroll
  for (int g = 0; g < Cell::gates; ++g)
    gates[g] = p.gates(at, g * units + j), b_ih[g] = p.b_ih[g * units + j], b_hh[g] = p.b_hh[g * units + j];

  for (int t = 0; t < p.lengths.steps; ++t, ++at, cuda::std::swap(before, after)) {
    if (t > 0) product.compute(before + first * units, samples.end - first, units);
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) gates[g] += b_ih[g], shares[g] = t > 0 ? product.at(row, 8 * g + column) : 0;
    float kept = 0;
    const float h = t < length ? Cell::template forward<float>({gates, 1}, {shares, 1}, {b_hh, 1}, state, kept) : 0;
    if (has_sample) store(after[n * units + j], h);

    auto arrival = grid.barrier_arrive();
    if (has_sample) {
      p.h(at, j) = h, p.kept(at, j) = kept;
      if (p.last && t == length - 1) p.last(n, j) = h;
#pragma unroll
      for (int g = 0; g < Cell::gates; ++g) {
        p.gates(at, g * units + j) = gates[g];
        if (t + 1 < p.lengths.steps) gates[g] = p.gates(at + 1, g * units + j);
      }
    }
    grid.barrier_wait(std::move(arrival));
  }
}

/// A block has 16 samples and 16 units. The weights are transposed.
template <class Cell>
__global__ void __launch_bounds__(block_threads, blocks_per_multiprocessor)
    backward_kernel(Samples samples, BackwardSweep<float, BFloat16> p, const BFloat16* weights) {
  using Product = StepProduct<1, 2>;
  __shared__ Product::Sums sums;
  const auto grid = cooperative_groups::this_grid();
  const int units = p.h.extent(1), width = Cell::gates * units, steps = p.lengths.steps;
  const int first = samples.first + blockIdx.y * 16, row = threadIdx.x / 16, column = threadIdx.x % 16;
  const int n = min(first + row, samples.end - 1), j = blockIdx.x * 16 + column, length = p.lengths[n];
  const bool has_sample = first + row < samples.end;
  Product product(sums, weights + blockIdx.x * 16 * width, 8, width);
  float gates[Cell::gates], previous, kept, dh, d_state = 0;
  const auto load_step = [&](int t) {
    const Index at = Index{n} * steps + t;
    previous = t > 0 ? p.h(at - 1, j) : 0, kept = p.kept(at, j);
    dh = p.every_step || t == length - 1 ? p.dy(p.every_step ? at : n, j) : 0;
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) gates[g] = p.gates(at, g * units + j);
  };
  load_step(steps - 1);

  for (int t = steps - 1; t >= 0; --t) {
    const Index at = Index{n} * steps + t;
    if (t < steps - 1) {
      product.compute(&p.d_shares(Index{first} * steps + t + 1, 0), samples.end - first, Index{steps} * width);
      dh += product.at(row, column);
    }
    float d_inputs[Cell::gates] = {}, d_shares[Cell::gates] = {};
    if (t < length)
      Cell::template backward<float>({gates, 1}, kept, previous, dh, d_state, {d_inputs, 1}, {d_shares, 1});
#pragma unroll
    for (int g = 0; g < Cell::gates && has_sample; ++g) {
      store(p.d_inputs(at, g * units + j), d_inputs[g]);
      if (!Cell::shares_have_one_gradient) store(p.d_shares(at, g * units + j), d_shares[g]);
    }

    auto arrival = grid.barrier_arrive();
    if (has_sample) store(p.previous(at, j), previous);
    if (t > 0) load_step(t - 1);
    grid.barrier_wait(std::move(arrival));
  }
}

/// Takes as many samples at a time as the GPU has room for, in blocks of `tile.x` units and `tile.y` samples.
template <class Sweep, class... Rest>
void sweep(CudaContext& context, void (*kernel)(Samples, Sweep, Rest...), dim3 tile, const Sweep& p,
           std::type_identity_t<Rest>... rest) {
  const int count = p.h.extent(0) / p.lengths.steps, across = p.h.extent(1) / tile.x;
  const int at_once = context.multiprocessors() * blocks_per_multiprocessor / across * tile.y;
  for (int first = 0; first < count; first += at_once) {
    const Samples samples{first, std::min(first + at_once, count)};
    launch_together(context, kernel, dim3(across, divide_up(samples.end - first, tile.y)), samples, p, rest...);
  }
}

const BFloat16* transposed(CudaContext& context, In<float, 2> w) {
  auto* const to = context.workspace<BFloat16>(w.size());
  for_each(context, w.size(), [=] __device__(Index i) { store(to[i], w(i % w.extent(0), i / w.extent(0))); });
  return to;
}

}  // namespace

template <class Cell>
bool TensorCoreSweep<Cell>::suits(CudaContext& context, Index samples, Index units, Precision precision) {
  constexpr Index most_cells = 1 << 18;  // beyond which cuBLAS's larger tiles win
  return precision == Precision::bf16 && units % depth_at_once == 0 &&
         units / 8 <= context.multiprocessors() * blocks_per_multiprocessor && samples * units <= most_cells &&
         has_bf16_cores(context);
}

template <class Cell>
void TensorCoreSweep<Cell>::forward(CudaContext& context, const ForwardSweep<float>& p) {
  const auto outputs = [&] { return context.workspace<BFloat16>(p.h.size() / p.lengths.steps); };
  sweep(context, forward_kernel<Cell>, {8, 32}, p, read_as<BFloat16>(context, p.w_hh.data, p.w_hh.size()), outputs(),
        outputs());
}

template <class Cell>
void TensorCoreSweep<Cell>::backward(CudaContext& context, const BackwardSweep<float, BFloat16>& p) {
  sweep(context, backward_kernel<Cell>, {16, 16}, p, transposed(context, p.w_hh));
}

template struct TensorCoreSweep<LstmCell>;
template struct TensorCoreSweep<GruCell>;

}  // namespace yoke::detail
