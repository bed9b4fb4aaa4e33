#include "yoke/codelets/elementwise/convert.hpp"
#include "yoke/codelets/recurrent/recurrent.hpp"
#include "yoke/codelets/recurrent/recurrent_resident.hpp"
#include "yoke/codelets/support/pack.cuh"
#include "yoke/codelets/support/tensor_cores.cuh"

// A step multiplies a few samples by a wide matrix, so its time is latency. The warps of a block therefore share out
// the depth of one small tile, and load it straight into their registers.
namespace yoke::detail {
namespace {

constexpr int warps = block_threads / Warp::count, depth_at_once = 32;

/// A tile of `16 * Down` rows of a, times `Across` groups of 8 rows of b that lie `apart`. Each has `depth` columns.
template <int Down, int Across>
struct StepProduct {
  float of_warps[warps][16 * Down][8 * Across + 1];

  /// The whole block must call it. Rows of a from `rows` on repeat the last.
  __device__ void compute(const BFloat16* a, int rows, const BFloat16* b, int apart, int depth) {
    const int warp = threadIdx.x / Warp::count, row = Warp::lane() / 4, part = Warp::lane() % 4;
    float sums[Down][Across][4] = {};
    // The order of a sum's terms is free, so each thread takes eight neighbours for its share of two products.
#pragma unroll 4
    for (int k = warp * depth_at_once + part * 8; k < depth; k += warps * depth_at_once) {
      const auto load = [&](const BFloat16* matrix, int number) {
        return *reinterpret_cast<const uint4*>(matrix + number * depth + k);
      };
      uint4 right[Across];
#pragma unroll
      for (int j = 0; j < Across; ++j) right[j] = load(b, j * apart + row);
#pragma unroll
      for (int i = 0; i < Down; ++i) {
        const uint4 upper = load(a, min(16 * i + row, rows - 1)), lower = load(a, min(16 * i + row + 8, rows - 1));
#pragma unroll
        for (int j = 0; j < Across; ++j) {
          multiply_add(sums[i][j], {upper.x, lower.x, upper.y, lower.y}, right[j].x, right[j].y);
          multiply_add(sums[i][j], {upper.z, lower.z, upper.w, lower.w}, right[j].z, right[j].w);
        }
      }
    }
#pragma unroll
    for (int n = 0; n < Down * Across * 4; ++n) {
      const int i = n / 4 / Across, j = n / 4 % Across;
      of_warps[warp][16 * i + row + n % 4 / 2 * 8][8 * j + 2 * part + n % 2] = sums[i][j][n % 4];
    }
    __syncthreads();
  }

  __device__ float at(int row, int column) const {
    float sum = 0;
#pragma unroll
    for (const auto& own : of_warps) sum += own[row][column];
    return sum;
  }
};

/// What one step hands to the next, and the weights, in bf16.
struct Relay {
  const BFloat16* weights;
  BFloat16 *before, *after;
  float* states;
  int samples, step;
};

/// A block has 32 samples and 8 units.
template <class Cell>
__global__ void __launch_bounds__(block_threads) forward_step_kernel(ForwardSweep<float> p, Relay relay) {
  __shared__ StepProduct<2, Cell::gates> product;
  const int units = p.h.extent(1), t = relay.step, first = blockIdx.y * 32, row = threadIdx.x / 8,
            column = threadIdx.x % 8;
  const int n = min(first + row, relay.samples - 1), j = blockIdx.x * 8 + column;
  const Index at = n * p.lengths.steps + t;
  await_earlier_kernels();
  float gates[Cell::gates], shares[Cell::gates] = {}, biases[Cell::gates];
  float state = t > 0 ? relay.states[n * units + j] : 0, kept = 0;
  const int length = p.lengths[n];
#pragma unroll
  for (int g = 0; g < Cell::gates; ++g)
    gates[g] = p.gates(at, g * units + j) + p.b_ih[g * units + j], biases[g] = p.b_hh[g * units + j];
  if (t > 0) {
    product.compute(relay.before + first * units, relay.samples - first, relay.weights + blockIdx.x * 8 * units, units,
                    units);
#pragma unroll
    for (int g = 0; g < Cell::gates; ++g) shares[g] = product.at(row, 8 * g + column);
  }
  if (first + row >= relay.samples) return;
  const float h = t < length ? Cell::template forward<float>({gates, 1}, {shares, 1}, {biases, 1}, state, kept) : 0;
  store(relay.after[n * units + j], h);
  relay.states[n * units + j] = state, p.h(at, j) = h, p.kept(at, j) = kept;
#pragma unroll
  for (int g = 0; g < Cell::gates; ++g) p.gates(at, g * units + j) = gates[g];
  if (p.last && t == length - 1) p.last(n, j) = h;
}

/// A block has 16 samples and 16 units. The weights are transposed.
template <class Cell>
__global__ void __launch_bounds__(block_threads) backward_step_kernel(BackwardSweep<float> p, Relay relay) {
  __shared__ StepProduct<1, 2> product;
  const int units = p.h.extent(1), width = Cell::gates * units, t = relay.step, first = blockIdx.y * 16;
  const int row = threadIdx.x / 16, column = threadIdx.x % 16, n = min(first + row, relay.samples - 1),
            j = blockIdx.x * 16 + column;
  const Index at = n * p.lengths.steps + t;
  const bool is_last = t == p.lengths.steps - 1;
  await_earlier_kernels();
  float gates[Cell::gates], d_inputs[Cell::gates] = {}, d_shares[Cell::gates] = {};
  const int length = p.lengths[n];
  const float previous = t > 0 ? p.h(at - 1, j) : 0, kept = p.kept(at, j);
  float dh = p.every_step      ? p.dy(at, j)
             : t == length - 1 ? p.dy(n, j)
                               : 0,
        d_state = is_last ? 0 : relay.states[n * units + j];
#pragma unroll
  for (int g = 0; g < Cell::gates; ++g) gates[g] = p.gates(at, g * units + j);
  if (!is_last) {
    product.compute(relay.before + first * width, relay.samples - first, relay.weights + blockIdx.x * 16 * width, 8,
                    width);
    dh += product.at(row, column);
  }
  if (first + row >= relay.samples) return;
  if (t < length) Cell::template backward<float>({gates, 1}, kept, previous, dh, d_state, {d_inputs, 1}, {d_shares, 1});
  relay.states[n * units + j] = d_state, p.previous(at, j) = previous;
#pragma unroll
  for (int g = 0; g < Cell::gates; ++g) {
    store(relay.after[n * width + g * units + j], (Cell::shares_have_one_gradient ? d_inputs : d_shares)[g]);
    p.d_inputs(at, g * units + j) = d_inputs[g];
    if (!Cell::shares_have_one_gradient) p.d_shares(at, g * units + j) = d_shares[g];
  }
}

Relay relay_for(CudaContext& context, const BFloat16* weights, In<float, 2> h, Index steps, Index width) {
  const Index samples = h.extent(0) / steps;
  return {weights,
          context.workspace<BFloat16>(samples * width),
          context.workspace<BFloat16>(samples * width),
          context.workspace<float>(samples * h.extent(1)),
          static_cast<int>(samples),
          0};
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
  return precision == Precision::bf16 && units % depth_at_once == 0 && units <= 4096 && samples * units <= most_cells &&
         has_bf16_cores(context);
}

template <class Cell>
void TensorCoreSweep<Cell>::forward(CudaContext& context, const ForwardSweep<float>& p) {
  const Index units = p.h.extent(1);
  Relay relay = relay_for(context, read_as<BFloat16>(context, p.w_hh.data, p.w_hh.size()),
                          {p.h.data, {p.h.extent(0), units}}, p.lengths.steps, units);
  for (; relay.step < p.lengths.steps; ++relay.step, std::swap(relay.before, relay.after))
    launch(context, forward_step_kernel<Cell>, {dim3(units / 8, divide_up(relay.samples, 32))}, p, relay);
}

template <class Cell>
void TensorCoreSweep<Cell>::backward(CudaContext& context, const BackwardSweep<float>& p) {
  const Index units = p.h.extent(1);
  Relay relay = relay_for(context, transposed(context, p.w_hh), p.h, p.lengths.steps, Cell::gates * units);
  for (relay.step = p.lengths.steps - 1; relay.step >= 0; --relay.step, std::swap(relay.before, relay.after))
    launch(context, backward_step_kernel<Cell>, {dim3(units / 16, divide_up(relay.samples, 16))}, p, relay);
}

template struct TensorCoreSweep<LstmCell>;
template struct TensorCoreSweep<GruCell>;

}  // namespace yoke::detail
