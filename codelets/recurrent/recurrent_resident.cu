#include <optional>

#include "yoke/codelets/elementwise/transpose.hpp"
#include "yoke/codelets/recurrent/recurrent.hpp"
#include "yoke/codelets/recurrent/recurrent_resident.hpp"
#include "yoke/codelets/recurrent/resident_matrix.cuh"
#include "yoke/codelets/support/instantiate.hpp"

namespace yoke::detail {
namespace {

template <class T, class Cell>
using ForwardWeights = ResidentMatrix<T, 1, Cell::gates>;
template <class T, class Cell>
using BackwardWeights = ResidentMatrix<T, Cell::gates, 1>;

template <class T, class Cell>
__global__ void __launch_bounds__(block_threads)
    forward_kernel(UnitDivision division, ForwardSweep<T> p, const T* w_transposed) {
  constexpr int gates = Cell::gates;
  __shared__ typename ForwardWeights<T, Cell>::Shared shared;
  ForwardWeights<T, Cell> weights(division, shared);
  await_earlier_kernels();
  weights.load(w_transposed);

  const int sample = blockIdx.x / division.blocks, units = division.units, unit = division.first_unit() + threadIdx.x;
  const int steps = p.lengths.steps, length = p.lengths[sample];
  const bool has_unit = division.holds(threadIdx.x);
  T b_ih[gates], b_hh[gates], state = 0;
  for (int g = 0; g < gates && has_unit; ++g) b_ih[g] = p.b_ih[g * units + unit], b_hh[g] = p.b_hh[g * units + unit];

  Index row = Index{sample} * steps;
  for (int t = 0; t < length; ++t, ++row) {
    const Gates<T> stored{&p.gates(row, unit), units};
    T gate[gates], share[gates] = {}, kept;
    for (int g = 0; g < gates && has_unit; ++g) gate[g] = stored[g];  // arrives during the product
    if (t > 0) weights.add_product(share);
    if (!has_unit) continue;
    for (int g = 0; g < gates; ++g) gate[g] += b_ih[g];
    const T h = Cell::template forward<T>({gate, 1}, {share, 1}, {b_hh, 1}, state, kept);
    if (t + 1 < length) {
      weights.send({h});
    } else if (p.last) {
      p.last(sample, unit) = h;
    }
    for (int g = 0; g < gates; ++g) stored[g] = gate[g];
    p.kept(row, unit) = kept;
    p.h(row, unit) = h;
  }
  for (int t = length; t < steps && has_unit; ++t, ++row) p.h(row, unit) = p.kept(row, unit) = 0;
}

/// `bias_terms` gets each sample's part of the two biases' gradients, as [sample][bias][gate][unit].
template <class T, class Cell>
__global__ void __launch_bounds__(block_threads)
    backward_kernel(UnitDivision division, BackwardSweep<T> p, T* bias_terms) {
  constexpr int gates = Cell::gates;
  __shared__ typename BackwardWeights<T, Cell>::Shared shared;
  BackwardWeights<T, Cell> weights(division, shared);
  await_earlier_kernels();
  weights.load(p.w_hh.data);

  const int sample = blockIdx.x / division.blocks, units = division.units, unit = division.first_unit() + threadIdx.x;
  const int steps = p.lengths.steps, length = p.lengths[sample];
  const bool has_unit = division.holds(threadIdx.x);
  const auto write = [&](T* matrix, Index row, const T(&values)[gates]) {
    for (int g = 0; g < gates; ++g) matrix[(row * gates + g) * units + unit] = values[g];
  };
  const auto write_step = [&](Index row, T previous, const T(&d_input)[gates], const T(&d_share)[gates]) {
    p.previous.data[row * units + unit] = previous;
    write(p.d_inputs.data, row, d_input);
    if (!Cell::shares_have_one_gradient) write(p.d_shares.data, row, d_share);
  };

  Index row = Index{sample} * steps + steps - 1;
  for (int t = steps - 1; t >= length; --t, --row) {
    if (has_unit) write_step(row, 0, {}, {});
  }
  T db_ih[gates] = {}, db_hh[gates] = {}, d_state = 0;
  for (int t = length - 1; t >= 0; --t, --row) {
    T gate[gates], kept, previous = 0, dy = 0, dh[1] = {};
    if (has_unit) {  // these arrive during the product
      for (int g = 0; g < gates; ++g) gate[g] = p.gates(row, g * units + unit);
      kept = p.kept(row, unit);
      if (t > 0) previous = p.h(row - 1, unit);
      if (p.every_step || t == length - 1) dy = p.dy(p.every_step ? row : sample, unit);
    }
    if (t < length - 1) weights.add_product(dh);
    if (!has_unit) continue;
    T d_input[gates], own_d_share[gates];
    auto& d_share = Cell::shares_have_one_gradient ? d_input : own_d_share;
    Cell::template backward<T>({gate, 1}, kept, previous, dy + dh[0], d_state, {d_input, 1}, {d_share, 1});
    if (t > 0) weights.send(d_share);
    write_step(row, previous, d_input, d_share);
    for (int g = 0; g < gates; ++g) db_ih[g] += d_input[g], db_hh[g] += d_share[g];
  }
  if (has_unit) write(bias_terms, 2 * sample, db_ih), write(bias_terms, 2 * sample + 1, db_hh);
}

template <class T, class Cell>
int threads_for(const UnitDivision& division) {
  return std::max(ForwardWeights<T, Cell>::threads_needed(division),
                  BackwardWeights<T, Cell>::threads_needed(division));
}

/// Over the fewest blocks that hold the weights.
template <class T, class Cell>
std::optional<UnitDivision> divide_units(CudaContext& context, Index units) {
  if (Cell::gates * units > most_resident_rows) return std::nullopt;
  // A small GPU, or a part of a large one, has room only for small clusters.
  const int room = std::min(cluster_limits(context, forward_kernel<T, Cell>, block_threads).blocks,
                            cluster_limits(context, backward_kernel<T, Cell>, block_threads).blocks);
  const int most_blocks = std::clamp(room, 1, 8);
  for (int blocks = 1; blocks <= most_blocks; ++blocks) {
    const UnitDivision division{static_cast<int>(units), blocks, static_cast<int>(divide_up(units, blocks))};
    if (threads_for<T, Cell>(division) <= block_threads) return division;
  }
  return std::nullopt;
}

template <class T, class Cell>
LaunchShape shape_for(const UnitDivision& division, Index samples) {
  return {.blocks = dim3(samples * division.blocks),
          .threads = dim3(threads_for<T, Cell>(division)),
          .cluster_blocks = static_cast<unsigned>(division.blocks)};
}

}  // namespace

template <class T, class Cell>
bool ResidentSweep<T, Cell>::suits(CudaContext& context, Index samples, Index units) {
  // A multiprocessor has registers for one full block, and a step here takes about a tenth of a step through cuBLAS.
  constexpr Index most_waves = 8;
  const std::optional<UnitDivision> division = divide_units<T, Cell>(context, units);
  return division && samples * division->blocks * threads_for<T, Cell>(*division) <=
                         most_waves * context.multiprocessors() * block_threads;
}

template <class T, class Cell>
void ResidentSweep<T, Cell>::forward(CudaContext& context, const ForwardSweep<T>& pass) {
  const Index units = pass.h.extent(1), width = Cell::gates * units, samples = pass.h.extent(0) / pass.lengths.steps;
  T* w_transposed = context.workspace<T>(pass.w_hh.size());
  Transpose<T>::cuda(context, {pass.w_hh.data, {1, width, units}}, {w_transposed, {1, units, width}});
  const UnitDivision division = divide_units<T, Cell>(context, units).value();
  launch(context, forward_kernel<T, Cell>, shape_for<T, Cell>(division, samples), division, pass, w_transposed);
}

template <class T, class Cell>
void ResidentSweep<T, Cell>::backward(CudaContext& context, const BackwardSweep<T>& pass) {
  const Index units = pass.h.extent(1), width = Cell::gates * units, samples = pass.h.extent(0) / pass.lengths.steps;
  T* bias_terms = context.workspace<T>(samples * 2 * width);
  const UnitDivision division = divide_units<T, Cell>(context, units).value();
  launch(context, backward_kernel<T, Cell>, shape_for<T, Cell>(division, samples), division, pass, bias_terms);
  sum_rows<T>(context, samples, 2 * width, LoadMatrix<T>{bias_terms, 2 * width},
              [=, db_ih = pass.db_ih, db_hh = pass.db_hh] __device__(Index column, T sum) {
                (column < width ? db_ih[column] : db_hh[column - width]) = sum;
              });
}

YOKE_INSTANTIATE(ResidentSweep, LstmCell);
YOKE_INSTANTIATE(ResidentSweep, GruCell);

}  // namespace yoke::detail
