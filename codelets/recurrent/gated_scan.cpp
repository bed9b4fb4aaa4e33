#include "yoke/codelets/recurrent/gated_scan.hpp"

#include <algorithm>

#include "yoke/codelets/recurrent/sequences.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {
namespace {

/// One sample's gates and cells, each [steps, units] with a row of zeros before it. Only sums and products run step by
/// step: exp and tanh run over whole arrays, and so fill the vectors whatever the number of units.
template <class T>
struct Trace {
  T *input, *forget, *output, *cell;

  void compute(const T* x, Index length, Index units) const {
    for (T* array : {forget, output, cell}) std::fill_n(array - units, units, T{});
    for (Index row = 0; row < length * units; row += units) {
      const T* step = x + 3 * row;
#pragma omp simd
      for (Index j = 0; j < units; ++j) {
        input[row + j] = step[j];
        forget[row + j] = forget[row + j - units] + step[units + j];
        output[row + j] = output[row + j - units] + step[2 * units + j];
      }
    }
#pragma omp simd
    for (Index i = 0; i < length * units; ++i) {
      input[i] = squash(input[i]);
      forget[i] = sigmoid(forget[i]);
      output[i] = sigmoid(output[i]);
    }
    for (Index row = 0; row < length * units; row += units) {
#pragma omp simd
      for (Index i = row; i < row + units; ++i) cell[i] = input[i] + forget[i] * cell[i - units];
    }
  }
};

/// Calls `body(sample, length, trace)` for each sample, vectorised and shared among the team.
template <class T, class Body>
void for_each_trace(CpuContext& context, In<T, 3> x, In<std::int32_t> lengths, const Body& body) {
  const Index steps = x.extent(1), units = x.extent(2) / 3, size = (steps + 1) * units;
  T* memory = context.workspace<T>(context.threads() * 4 * size);
  context.parallel_for(x.extent(0), team_grain / (16 * size) + 1, [&](Index first, Index last, int thread) {
    T* own = memory + thread * 4 * size + units;
    vectorized([=] {
      const Trace<T> trace{own, own + size, own + 2 * size, own + 3 * size};
      for (Index n = first; n < last; ++n) {
        const Index length = Lengths{lengths.data, steps}[n];
        trace.compute(&x(n, 0, 0), length, units);
        body(n, length, trace);
      }
    });
  });
}

}  // namespace

template <class T>
void GatedScanForward<T>::cpu(CpuContext& context, In<T, 3> x, In<std::int32_t> lengths, Out<T> y, bool every_step) {
  const Index units = x.extent(2) / 3, outputs = every_step ? x.extent(1) * units : units;
  for_each_trace(context, x, lengths, [=](Index n, Index length, const Trace<T>& trace) {
    const Index first = every_step ? 0 : (length - 1) * units, count = length * units - first;
    T* out = &y[n * outputs];
#pragma omp simd
    for (Index i = 0; i < count; ++i) out[i] = squash(trace.cell[first + i]) * trace.output[first + i];
    std::fill(out + count, out + outputs, T{});
  });
}

template <class T>
void GatedScanBackward<T>::cpu(CpuContext& context, In<T, 3> x, In<std::int32_t> lengths, In<T> dy, Out<T, 3> dx,
                               bool every_step) {
  const Index steps = x.extent(1), units = x.extent(2) / 3, outputs = every_step ? steps * units : units;
  for_each_trace(context, x, lengths, [=](Index n, Index length, const Trace<T>& trace) {
    const Index valid = length * units, first = every_step ? 0 : valid - units;
    const T* upstream = &dy[n * outputs];
    T* sample = &dx(n, 0, 0);

    // What y gives to the gradients of c and O. The first waits in the start of dx, which is filled from its end.
    T *to_cell = sample, *to_output = trace.output;
    std::fill_n(to_cell, first, T{});
    std::fill_n(to_output, first, T{});
#pragma omp simd
    for (Index i = first; i < valid; ++i) {
      const T squashed = squash(trace.cell[i]), gate = trace.output[i], gated = upstream[i - first] * gate;
      to_cell[i] = gated * (1 - squashed * squashed);
      to_output[i] = gated * squashed * (1 - gate);
    }

    // The last step's cells and the row before the inputs are free to hold what flows back through time.
    T *from_next = trace.cell + valid - units, *df = trace.input - units, *d_o = trace.output - units;
    for (T* array : {from_next, df, d_o}) std::fill_n(array, units, T{});
    for (Index row = valid - units; row >= 0; row -= units) {
      T* step = sample + 3 * row;
#pragma omp simd
      for (Index j = 0; j < units; ++j) {
        const Index i = row + j;
        const T dc = to_cell[i] + from_next[j];
        from_next[j] = dc * trace.forget[i];
        step[j] = dc * (1 - trace.input[i] * trace.input[i]);
        step[units + j] = df[j] += from_next[j] * (1 - trace.forget[i]) * trace.cell[i - units];
        step[2 * units + j] = d_o[j] += to_output[i];
      }
    }
    std::fill(sample + 3 * valid, sample + 3 * steps * units, T{});
  });
}

YOKE_INSTANTIATE(GatedScanForward);
YOKE_INSTANTIATE(GatedScanBackward);

}  // namespace yoke::detail
