#include "yoke/codelets/elementwise/convert.hpp"
#include "yoke/codelets/recurrent/recurrent.hpp"
#include "yoke/codelets/recurrent/recurrent_resident.hpp"
#include "yoke/codelets/support/pack.cuh"
#include "yoke/codelets/support/tensor_cores.cuh"

// A step multiplies a few samples by a wide matrix, so its time is latency. The warps of a block therefore share out
// the depth of one small tile, and load it straight into their registers. One kernel takes all the steps, so that the
// weights stay there.
//
// A barrier between two steps would add to that latency. Instead, what a step hands to the next starts out filled with
// a NaN that is never written, and a block reads its part until none of that is left.
namespace yoke::detail {
namespace {

constexpr int warps = block_threads / Warp::count, depth_at_once = 32;
constexpr std::uint16_t unwritten = 0xffff;

void mark_unwritten(CudaContext& context, BFloat16* values, Index count) {
  check(cudaMemsetAsync(values, unwritten, count * sizeof(BFloat16), context.stream()), "cudaMemsetAsync");
}

__device__ void hand_on(BFloat16& place, float value) {
  static_cast<volatile std::uint16_t&>(place.bits) = min(BFloat16(value).bits, unwritten - 1);
}

/// Eight values, as far as they have been handed on.
__device__ uint4 look_at(const BFloat16* place) {
  uint4 pairs;
  asm volatile("ld.volatile.global.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(pairs.x), "=r"(pairs.y), "=r"(pairs.z), "=r"(pairs.w)
               : "l"(place));
  return pairs;
}

__device__ bool is_complete(const uint4& pairs) {
  return __vcmpeq2(__vmaxu2(__vmaxu2(pairs.x, pairs.y), __vmaxu2(pairs.z, pairs.w)), ~0U) == 0;
}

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

  /// The whole block must call it. It waits for a, whose rows from `rows` on repeat the last.
  __device__ void compute(const BFloat16* a, int rows, Index row_stride) {
    float sums[Down][Across][4] = {};
    for (int start = 0; start < depth_; start += parts * stride) {
      if (depth_ > parts * stride) load_weights(start);
      uint4 left[parts][2 * Down];
      receive(left, a, rows, row_stride, start);
#pragma unroll
      for (int n = 0; n < parts * Down * Across; ++n) {
        const int part = n / Across / Down, i = n / Across % Down, j = n % Across;
        const uint4 &upper = left[part][2 * i], &lower = left[part][2 * i + 1], &right = right_[part][j];
        multiply_add(sums[i][j], {upper.x, lower.x, upper.y, lower.y}, right.x, right.y);
        multiply_add(sums[i][j], {upper.z, lower.z, upper.w, lower.w}, right.z, right.w);
      }
    }
    __syncthreads();  // the last step's sums have been read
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

  __device__ void load_weights(int start) {
#pragma unroll
    for (int n = 0; n < parts * Across; ++n) {
      const int k = column_of(start, n / Across);
      const BFloat16* const place = weights_ + (n % Across * apart_ + row()) * depth_ + k;
      right_[n / Across][n % Across] = k < depth_ ? *reinterpret_cast<const uint4*>(place) : uint4{};
    }
  }

  __device__ void receive(uint4 (&left)[parts][2 * Down], const BFloat16* a, int rows, Index row_stride,
                          int start) const {
    const auto look = [&](int n) {
      const int part = n / (2 * Down), i = n % (2 * Down), k = column_of(start, part);
      left[part][i] = k < depth_ ? look_at(a + min(8 * i + row(), rows - 1) * row_stride + k) : uint4{};
    };
    // The rest comes at about the same time as the first, and looking at all of it too soon would crowd the cache.
    do look(0);
    while (!is_complete(left[0][0]));
    for (bool has_all = false; !has_all;) {
#pragma unroll
      for (int n = 1; n < parts * 2 * Down; ++n) look(n);
      has_all = true;
#pragma unroll
      for (int n = 1; n < parts * 2 * Down; ++n) has_all &= is_complete(left[n / (2 * Down)][n % (2 * Down)]);
    }
    __syncwarp();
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

/// A block has 32 samples and 8 units. `handed` gets h in bf16.
template <class Cell>
__global__ void __launch_bounds__(block_threads, 1)
    forward_kernel(Samples samples, ForwardSweep<float> p, const BFloat16* weights, BFloat16* handed) {
  using Product = StepProduct<2, Cell::gates>;
  __shared__ typename Product::Sums sums;
  const int units = p.h.extent(1), first = samples.first + blockIdx.y * 32, row = threadIdx.x / 8,
            column = threadIdx.x % 8;
  const int n = min(first + row, samples.end - 1), j = blockIdx.x * 8 + column, length = p.lengths[n];
  const bool has_sample = first + row < samples.end;
  Product product(sums, weights + blockIdx.x * 8 * units, units, units);
  float gates[Cell::gates], shares[Cell::gates] = {}, b_ih[Cell::gates], b_hh[Cell::gates], state = 0;
  const Index steps = p.lengths.steps;
  Index at = n * steps;
#pragma unroll
  for (int g = 0; g < Cell::gates; ++g)
    gates[g] = p.gates(at, g * units + j), b_ih[g] = p.b_ih[g * units + j], b_hh[g] = p.b_hh[g * units + j];

  for (int t = 0; t < steps; ++t, ++at) {
    if (t > 0) product.compute(handed + (first * steps + t - 1) * units, samples.end - first, steps * units);
    if (!has_sample) continue;
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) gates[g] += b_ih[g], shares[g] = t > 0 ? product.at(row, 8 * g + column) : 0;
    float kept = 0;
    const float h = t < length ? Cell::template forward<float>({gates, 1}, {shares, 1}, {b_hh, 1}, state, kept) : 0;
    hand_on(handed[at * units + j], h);
    p.h(at, j) = h, p.kept(at, j) = kept;
    if (p.last && t == length - 1) p.last(n, j) = h;
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) {
      p.gates(at, g * units + j) = gates[g];
      if (t + 1 < steps) gates[g] = p.gates(at + 1, g * units + j);
    }
  }
}

/// A block has 16 samples and 16 units. The weights are transposed.
template <class Cell>
__global__ void __launch_bounds__(block_threads, 1)
    backward_kernel(Samples samples, BackwardSweep<float, BFloat16> p, const BFloat16* weights) {
  using Product = StepProduct<1, 2>;
  __shared__ Product::Sums sums;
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
    if (!has_sample) continue;
    float d_inputs[Cell::gates] = {}, d_shares[Cell::gates] = {};
    if (t < length)
      Cell::template backward<float>({gates, 1}, kept, previous, dh, d_state, {d_inputs, 1}, {d_shares, 1});
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) {
      hand_on(p.d_shares(at, g * units + j), (Cell::shares_have_one_gradient ? d_inputs : d_shares)[g]);
      if (!Cell::shares_have_one_gradient) store(p.d_inputs(at, g * units + j), d_inputs[g]);
    }
    store(p.previous(at, j), previous);
    if (t > 0) load_step(t - 1);
  }
}

/// Takes as many samples at a time as the GPU has room for, in blocks of `tile.x` units and `tile.y` samples.
template <class Sweep, class... Rest>
void sweep(CudaContext& context, void (*kernel)(Samples, Sweep, Rest...), dim3 tile, const Sweep& p,
           std::type_identity_t<Rest>... rest) {
  const int count = p.h.extent(0) / p.lengths.steps, across = p.h.extent(1) / tile.x;
  const int at_once = context.multiprocessors() / across * tile.y;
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
  constexpr Index most_launches = 4;  // beyond which a product in cuBLAS for each step should win
  const Index at_once = context.multiprocessors() * 8 / units * 32;
  return precision == Precision::bf16 && units % depth_at_once == 0 && samples <= most_launches * at_once &&
         has_bf16_cores(context);
}

template <class Cell>
void TensorCoreSweep<Cell>::forward(CudaContext& context, const ForwardSweep<float>& p) {
  auto* const handed = context.workspace<BFloat16>(p.h.size());
  mark_unwritten(context, handed, p.h.size());
  sweep(context, forward_kernel<Cell>, {8, 32}, p, read_as<BFloat16>(context, p.w_hh.data, p.w_hh.size()), handed);
}

template <class Cell>
void TensorCoreSweep<Cell>::backward(CudaContext& context, const BackwardSweep<float, BFloat16>& p) {
  mark_unwritten(context, p.d_shares.data, p.gates.size());
  sweep(context, backward_kernel<Cell>, {16, 16}, p, transposed(context, p.w_hh));
}

template struct TensorCoreSweep<LstmCell>;
template struct TensorCoreSweep<GruCell>;

}  // namespace yoke::detail
