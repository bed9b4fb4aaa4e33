// The recurrence as scans in time. A series is one unit of one sample. threadIdx.x picks among neighbouring series,
// which lie side by side in memory, and threadIdx.y a segment of a few steps, which stays in registers. A block thus
// covers a chunk of time. Series of one chunk take a single launch. Longer ones take one more for each scan, which
// stops there and leaves every chunk's total; a small kernel then turns the totals into what each chunk starts from.

#include <bit>

#include "yoke/codelets/recurrent/gated_scan.hpp"
#include "yoke/codelets/recurrent/sequences.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {
namespace {

constexpr int segment_steps = 8, most_segments = 32;

/// Two running sums.
template <class T>
struct alignas(2 * sizeof(T)) Sums {
  T f, o;

  __device__ static Sums identity() { return {0, 0}; }
  __device__ Sums then(const Sums& next) const { return {f + next.f, o + next.o}; }
};

/// The map c -> scale * c + shift.
template <class T>
struct alignas(2 * sizeof(T)) Affine {
  T scale, shift;

  __device__ static Affine identity() { return {1, 0}; }
  __device__ Affine then(const Affine& next) const { return {scale * next.scale, shift * next.scale + next.shift}; }
};

/// Combines the values of the threads before this one along y, or of those after it if `reverse`, in that direction's
/// order. Every thread of the block must call it.
template <class Value>
__device__ Value scan_block(const Value& own, bool reverse) {
  __shared__ Value values[block_threads];
  const unsigned rank = reverse ? blockDim.y - 1 - threadIdx.y : threadIdx.y;
  __syncthreads();  // an earlier scan may still be reading
  values[rank * blockDim.x + threadIdx.x] = own;
  __syncthreads();
  Value before = Value::identity();
#pragma unroll 4
  for (unsigned i = 0; i < rank; ++i) before = before.then(values[i * blockDim.x + threadIdx.x]);
  return before;
}

/// Replaces each of totals[chunks, series] by the combination of those before it.
template <class Value>
__global__ void scan_totals_kernel(Value* totals, Index chunks, Index series) {
  const Index column = Index{blockIdx.x} * blockDim.x + threadIdx.x, share = divide_up(chunks, blockDim.y);
  const Index first = threadIdx.y * share, last = column < series ? std::min(first + share, chunks) : 0;
  await_earlier_kernels();
  Value own = Value::identity();
  for (Index i = first; i < last; ++i) own = own.then(totals[i * series + column]);
  Value before = scan_block(own, false);
  for (Index i = first; i < last; ++i) {
    const Value total = totals[i * series + column];
    totals[i * series + column] = before;
    before = before.then(total);
  }
}

/// A block with room along y for `parts`, if that is at most `limit`.
dim3 block_for(Index parts, Index limit) {
  const unsigned height = std::bit_ceil(static_cast<unsigned>(std::min(parts, limit)));
  return {block_threads / height, height};
}

/// The scans in the order in which they depend on each other. The last two run backwards in time.
enum Scan { gate_sums, cells, cell_gradients, gate_gradients, no_scan };

template <class T>
struct Problem {
  const T* x;
  Lengths lengths;
  bool every_step;
  Index series;
  unsigned units, chunks;
  T* totals;  ///< a pair for each scan, chunk and series; none if there is one chunk
  Scan stop;

  template <class Value>
  __host__ __device__ Value* totals_of(Scan scan) const {
    return reinterpret_cast<Value*>(totals) + Index{scan} * chunks * series;
  }
};

/// One thread's steps of one series.
template <class T>
struct Segment {
  const Problem<T>& p;
  unsigned chunk;
  Index series;
  int present = 0, valid = 0;  ///< how many of its steps exist, and how many of those are not padding
  int last = -1;               ///< which of them ends the series
  Index x_start = 0, y_start = 0;
  T input[segment_steps], forget[segment_steps], output[segment_steps];
  T first_cell;  ///< c before the first step

  __device__ explicit Segment(const Problem<T>& problem)
      : p(problem), chunk(blockIdx.x % p.chunks), series(Index{blockIdx.x / p.chunks} * blockDim.x + threadIdx.x) {
    await_earlier_kernels();
    if (series >= p.series) return;
    const Index sample = series / p.units, unit = series % p.units, steps = p.lengths.steps;
    const Index first = (Index{chunk} * blockDim.y + threadIdx.y) * segment_steps, left = p.lengths[sample] - first;
    present = std::clamp<Index>(steps - first, 0, +segment_steps);
    valid = std::clamp<Index>(left, 0, +segment_steps);
    if (left <= segment_steps) last = valid - 1;
    x_start = (sample * steps + first) * 3 * p.units + unit;
    y_start = (sample * steps + first) * p.units + unit;
  }

  /// Turns `value` from this segment's total into that of all before it. False if the launch ends with this scan.
  template <class Value>
  __device__ bool scan(Scan which, Value& value) const {
    const bool reverse = which >= cell_gradients;
    Value before = scan_block(value, reverse);
    if (p.totals && series < p.series) {
      Value& slot = p.template totals_of<Value>(which)[(reverse ? p.chunks - 1 - chunk : chunk) * p.series + series];
      if (which != p.stop) {
        before = slot.then(before);
      } else if (threadIdx.y == (reverse ? 0 : blockDim.y - 1)) {
        slot = before.then(value);
      }
    }
    value = before;
    return which != p.stop;
  }

  /// Leaves tanh(a) in `input`, sigmoid(F) in `forget` and O in `output`. Padding is read as zeros.
  __device__ bool run_forward_scans() {
    Sums<T> sums = Sums<T>::identity();
#pragma unroll
    for (int k = 0; k < segment_steps; ++k) {
      const T* step = p.x + x_start + Index{3} * k * p.units;
      input[k] = k < valid && p.stop != gate_sums ? step[0] : 0;
      forget[k] = k < valid ? step[p.units] : 0;
      output[k] = k < valid ? step[2 * p.units] : 0;
    }
#pragma unroll
    for (int k = 0; k < segment_steps; ++k) {
      forget[k] = sums.f += forget[k];
      output[k] = sums.o += output[k];
    }
    if (!scan(gate_sums, sums)) return false;

    Affine<T> map = Affine<T>::identity();
    if (valid > 0) {
#pragma unroll
      for (int k = 0; k < segment_steps; ++k) {
        input[k] = squash(input[k]);
        forget[k] = gate_value(sums.f + forget[k]);
        output[k] += sums.o;
        map = map.then({forget[k], input[k]});
      }
    }
    const bool go_on = scan(cells, map);
    first_cell = map.shift;
    return go_on;
  }
};

template <class T>
__global__ void __launch_bounds__(block_threads, 3) forward_kernel(const Problem<T> p, T* y) {
  Segment<T> s(p);
  if (!s.run_forward_scans()) return;
  T cell = s.first_cell;
#pragma unroll
  for (int k = 0; k < segment_steps; ++k) {
    cell = s.input[k] + s.forget[k] * cell;
    const bool wanted = p.every_step ? k < s.valid : k == s.last;
    const T value = wanted ? squash(cell) * gate_value(s.output[k]) : 0;
    if (p.every_step ? k < s.present : wanted) y[p.every_step ? s.y_start + Index{k} * p.units : s.series] = value;
  }
}

template <class T>
__global__ void __launch_bounds__(block_threads, 2) backward_kernel(const Problem<T> p, const T* dy, T* dx) {
  Segment<T> s(p);
  if (!s.run_forward_scans()) return;

  // What y gives to the gradients of c and O, and how a step's share of c's gradient turns into F's.
  T to_cell[segment_steps], to_output[segment_steps], to_forget[segment_steps];
  T cell = s.first_cell;
#pragma unroll
  for (int k = 0; k < segment_steps; ++k) {
    to_forget[k] = k < s.valid ? cell * (1 - s.forget[k]) : 0;
    cell = s.input[k] + s.forget[k] * cell;
    to_cell[k] = to_output[k] = 0;
    if (p.every_step ? k < s.valid : k == s.last) {
      const T squashed = squash(cell), gate = gate_value(s.output[k]);
      const T gated = dy[p.every_step ? s.y_start + Index{k} * p.units : s.series] * gate;
      to_cell[k] = gated * (1 - squashed * squashed);
      to_output[k] = gated * squashed * (1 - gate);
    }
  }

  // A step hands forget * (to_cell + what it was handed) to the step before it.
  Affine<T> map = Affine<T>::identity();
#pragma unroll
  for (int k = segment_steps - 1; k >= 0; --k) {
    if (k < s.valid) map = map.then({s.forget[k], s.forget[k] * to_cell[k]});
  }
  if (!s.scan(cell_gradients, map)) return;

  Sums<T> sums = Sums<T>::identity();
  T from_next = map.shift;
#pragma unroll
  for (int k = segment_steps - 1; k >= 0; --k) {
    if (k >= s.valid) continue;
    const T dc = to_cell[k] + from_next;
    from_next = dc * s.forget[k];
    to_cell[k] = dc * (1 - s.input[k] * s.input[k]);
    to_forget[k] = sums.f += from_next * to_forget[k];
    to_output[k] = sums.o += to_output[k];
  }
  if (!s.scan(gate_gradients, sums)) return;

#pragma unroll
  for (int k = 0; k < segment_steps; ++k) {
    if (k >= s.present) continue;
    T* step = dx + s.x_start + Index{3} * k * p.units;
    step[0] = to_cell[k];
    step[p.units] = sums.f + to_forget[k];  // in the padding, every term is zero
    step[2 * p.units] = sums.o + to_output[k];
  }
}

template <class Value, class T>
void scan_totals(CudaContext& context, const Problem<T>& p) {
  const dim3 block = block_for(p.chunks, block_threads);
  launch(context, scan_totals_kernel<Value>, {dim3(divide_up(p.series, block.x)), block},
         p.template totals_of<Value>(p.stop), p.chunks, p.series);
}

/// Runs a kernel that holds the first `scans` scans.
template <class T, class... Arguments>
void run_scans(CudaContext& context, void (*kernel)(Problem<T>, Arguments...), int scans, In<T, 3> x,
               In<std::int32_t> lengths, bool every_step, Arguments... arguments) {
  const Index steps = x.extent(1), segments = divide_up(steps, segment_steps);
  const dim3 block = block_for(segments, most_segments);
  const unsigned units = x.extent(2) / 3, chunks = divide_up(segments, block.y);
  Problem<T> p{x.data, {lengths.data, steps}, every_step, x.extent(0) * units, units, chunks};
  const auto run_until = [&](Scan stop) {
    p.stop = stop;
    launch(context, kernel, {dim3(divide_up(p.series, block.x) * chunks), block}, p, arguments...);
  };
  if (chunks > 1) {
    p.totals = context.workspace<T>(2 * scans * p.series * chunks);
    for (int scan = 0; scan < scans; ++scan) {
      run_until(static_cast<Scan>(scan));
      scan == cells || scan == cell_gradients ? scan_totals<Affine<T>>(context, p) : scan_totals<Sums<T>>(context, p);
    }
  }
  run_until(no_scan);
}

}  // namespace

template <class T>
void GatedScanForward<T>::cuda(CudaContext& context, In<T, 3> x, In<std::int32_t> lengths, Out<T> y, bool every_step) {
  run_scans(context, forward_kernel<T>, cells + 1, x, lengths, every_step, y.data);
}

template <class T>
void GatedScanBackward<T>::cuda(CudaContext& context, In<T, 3> x, In<std::int32_t> lengths, In<T> dy, Out<T, 3> dx,
                                bool every_step) {
  run_scans(context, backward_kernel<T>, gate_gradients + 1, x, lengths, every_step, dy.data, dx.data);
}

YOKE_INSTANTIATE(GatedScanForward);
YOKE_INSTANTIATE(GatedScanBackward);

}  // namespace yoke::detail
