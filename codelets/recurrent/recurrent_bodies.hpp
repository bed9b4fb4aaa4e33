#pragma once

#include "yoke/codelets/matmul/narrow_dense.hpp"
#include "yoke/codelets/recurrent/recurrent.hpp"
#include "yoke/codelets/recurrent/recurrent_resident.hpp"
#include "yoke/codelets/recurrent/sequences.hpp"

// The bodies of the recurrent codelets, for both devices. Step t of sample n is row n * steps + t of every matrix.
namespace yoke::detail {

/// Calls `body(row, column)` in the rows for which `chosen(row)` holds, and `otherwise(row, column)` in the rest.
template <class Chosen, class Body, class Otherwise>
void for_each_entry(CpuContext&, Index rows, Index columns, Chosen chosen, Body body, Otherwise otherwise);
template <class Chosen, class Body, class Otherwise>
void for_each_entry(CudaContext&, Index rows, Index columns, Chosen chosen, Body body, Otherwise otherwise);

/// Fills each row of `to` from the row that `source(row)` points to, or with zeros if that is null.
template <class T, class Source>
void fill_rows(CpuContext&, Matrix<T> to, Source source);
template <class T, class Source>
void fill_rows(CudaContext&, Matrix<T> to, Source source);

template <class T, class WorkerContext>
Matrix<T> scratch_matrix(WorkerContext& context, Index rows, Index columns) {
  return {context.template workspace<T>(rows * columns), rows, columns, columns};
}

template <class T>
struct NoRow {
  YOKE_HOST_DEVICE const T* operator()(Index) const { return nullptr; }
};

/// Every sample's row for step `t`.
template <class T>
Matrix<T> at_step(Matrix<T> all, Index t, Index steps) {
  return {all.data + t * all.columns, all.rows / steps, all.columns, steps * all.columns};
}

template <class T, class Cell>
template <class WorkerContext>
void RecurrentForward<T, Cell>::body(WorkerContext& context, In<T, 3> x, In<std::int32_t> lengths, In<T, 2> w_ih,
                                     In<T, 2> w_hh, In<T> b_ih, In<T> b_hh, Out<T, 2> gates, Out<T, 2> kept,
                                     Out<T, 2> h, Out<T, 2> last, Precision precision) {
  const Index samples = x.extent(0), steps = x.extent(1), units = h.extent(1), width = Cell::gates * units;
  const Lengths length{lengths.data, steps};
  const Matrix<const T> inputs{x.data, samples * steps, x.extent(2), x.extent(2)};
  if constexpr (std::is_same_v<WorkerContext, CudaContext>) {
    if (ResidentSweep<T, Cell>::suits(context, samples, units)) {
      multiply<T>(context, {inputs, matrix(w_ih).transposed(), matrix(gates), precision});
      return ResidentSweep<T, Cell>::forward(context, {length, w_hh, b_ih, b_hh, gates, kept, h, last});
    }
    if constexpr (std::is_same_v<T, float>) {
      if (TensorCoreSweep<Cell>::suits(context, samples, units, precision)) {
        multiply<T>(context, {inputs, matrix(w_ih).transposed(), matrix(gates), precision});
        return TensorCoreSweep<Cell>::forward(context, {length, w_hh, b_ih, b_hh, gates, kept, h, last});
      }
    }
  }
  multiply<T>(context, {inputs, matrix(w_ih).transposed(), matrix(gates), precision, b_ih.data});

  const Matrix<T> shares = scratch_matrix<T>(context, samples, width),
                  states = scratch_matrix<T>(context, samples, units);
  fill_rows(context, shares, NoRow<T>{});
  fill_rows(context, states, NoRow<T>{});
  for (Index t = 0; t < steps; ++t) {
    if (t > 0) multiply<T>(context, {at_step(matrix(h), t - 1, steps), matrix(w_hh).transposed(), shares, precision});
    for_each_entry(
        context, samples, units, [=] YOKE_HOST_DEVICE(Index n) { return t < length[n]; },
        [=] YOKE_HOST_DEVICE(Index n, Index j) {
          const Index row = n * steps + t;
          h[row * units + j] =
              Cell::template forward<T>({&gates[row * width + j], units}, {shares.data + n * width + j, units},
                                        {&b_hh[j], units}, states.data[n * units + j], kept[row * units + j]);
        },
        [=] YOKE_HOST_DEVICE(Index n, Index j) { h(n * steps + t, j) = kept(n * steps + t, j) = 0; });
  }
  if (last) {
    fill_rows(context, matrix(last),
              [=] YOKE_HOST_DEVICE(Index n) -> const T* { return &h(n * steps + length[n] - 1, 0); });
  }
}

/// With a matrix product for each step.
template <class T, class Cell, class WorkerContext>
void sweep_backward(WorkerContext& context, const BackwardSweep<T>& p, Precision precision) {
  const Index rows = p.h.extent(0), steps = p.lengths.steps, samples = rows / steps;
  const Index units = p.h.extent(1), width = Cell::gates * units;
  const Matrix<T> dh = scratch_matrix<T>(context, rows, units), d_states = scratch_matrix<T>(context, samples, units);
  fill_rows(context, d_states, NoRow<T>{});
  fill_rows(context, p.previous,
            [=] YOKE_HOST_DEVICE(Index row) -> const T* { return row % steps == 0 ? nullptr : &p.h(row - 1, 0); });
  fill_rows(context, dh, [=] YOKE_HOST_DEVICE(Index row) -> const T* {
    if (p.every_step) return &p.dy(row, 0);
    return row % steps == p.lengths[row / steps] - 1 ? &p.dy(row / steps, 0) : nullptr;
  });

  for (Index t = steps - 1; t >= 0; --t) {
    for_each_entry(
        context, samples, units, [=] YOKE_HOST_DEVICE(Index n) { return t < p.lengths[n]; },
        [=] YOKE_HOST_DEVICE(Index n, Index j) {
          const Index unit = (n * steps + t) * units + j, gate = (n * steps + t) * width + j;
          Cell::template backward<T>({&p.gates[gate], units}, p.kept[unit], p.previous.data[unit], dh.data[unit],
                                     d_states.data[n * units + j], {p.d_inputs.data + gate, units},
                                     {p.d_shares.data + gate, units});
        },
        [=] YOKE_HOST_DEVICE(Index n, Index j) {
          for (Index k = j; k < width; k += units) p.d_inputs(n * steps + t, k) = p.d_shares(n * steps + t, k) = 0;
        });
    if (t == 0) break;
    multiply<T>(context, {at_step(p.d_shares, t, steps), matrix(p.w_hh), at_step(dh, t - 1, steps), precision, nullptr,
                          /*accumulate=*/true});
  }
}

template <class Cell, class T, class Factor, class WorkerContext>
void sum_bias_gradients(WorkerContext& context, const BackwardSweep<T, Factor>& p) {
  const Index rows = p.d_inputs.rows, width = p.d_inputs.columns;
  sum_columns(context, p.d_inputs.data, rows, width, p.db_ih.data);
  if (Cell::shares_have_one_gradient) {
    fill_rows(context, Matrix<T>{p.db_hh.data, 1, width, width},
              [=] YOKE_HOST_DEVICE(Index) -> const T* { return p.db_ih.data; });
  } else {
    sum_columns(context, p.d_shares.data, rows, width, p.db_hh.data);
  }
}

template <class Factor, class T, class WorkerContext>
void multiply_factors(WorkerContext& context, Matrix<const Factor> a, Matrix<const Factor> b, Out<T, 2> c,
                      Precision precision) {
  if constexpr (is_narrow<Factor>) {
    multiply(context, NarrowProduct<T>{a, b, c.data});
  } else {
    multiply<T>(context, {a, b, matrix(c), precision});
  }
}

template <class T, class Cell>
template <class WorkerContext>
void RecurrentBackward<T, Cell>::body(WorkerContext& context, In<T, 3> x, In<std::int32_t> lengths, In<T, 2> w_ih,
                                      In<T, 2> w_hh, In<T, 2> gates, In<T, 2> kept, In<T, 2> h, In<T, 2> dy,
                                      Out<T, 2> dx, Out<T, 2> dw_ih, Out<T, 2> dw_hh, Out<T> db_ih, Out<T> db_hh,
                                      bool every_step, Precision precision) {
  const Index samples = x.extent(0), steps = x.extent(1), features = x.extent(2), rows = samples * steps;
  const Index units = h.extent(1), width = Cell::gates * units;
  const auto sweep_in = [&]<class Factor>(Factor) -> BackwardSweep<T, Factor> {
    const Matrix<Factor> previous = scratch_matrix<Factor>(context, rows, units),
                         d_inputs = scratch_matrix<Factor>(context, rows, width),
                         d_shares =
                             Cell::shares_have_one_gradient ? d_inputs : scratch_matrix<Factor>(context, rows, width);
    return {{lengths.data, steps}, w_hh, gates, kept, h, dy, every_step, previous, d_inputs, d_shares, db_ih, db_hh};
  };
  const auto multiply_out = [&]<class Factor>(const BackwardSweep<T, Factor>& p) {
    const auto by_features = [&](const T* data, Index count) -> Matrix<const Factor> {
      return {read_as<Factor>(context, data, count * features), count, features, features};
    };
    if (dx) multiply_factors<Factor>(context, p.d_inputs, by_features(w_ih.data, width), dx, precision);
    multiply_factors<Factor>(context, p.d_inputs.transposed(), by_features(x.data, rows), dw_ih, precision);
    multiply_factors<Factor>(context, p.d_shares.transposed(), p.previous, dw_hh, precision);
  };
  if constexpr (std::is_same_v<WorkerContext, CudaContext>) {
    if (ResidentSweep<T, Cell>::suits(context, samples, units)) {
      const auto sweep = sweep_in(T{});
      ResidentSweep<T, Cell>::backward(context, sweep);
      return multiply_out(sweep);
    }
    if constexpr (std::is_same_v<T, float>) {
      if (TensorCoreSweep<Cell>::suits(context, samples, units, precision)) {
        const auto sweep = sweep_in(BFloat16{});
        TensorCoreSweep<Cell>::backward(context, sweep);
        sum_bias_gradients<Cell>(context, sweep);
        return multiply_out(sweep);
      }
    }
  }
  const auto sweep = sweep_in(T{});
  sweep_backward<T, Cell>(context, sweep, precision);
  sum_bias_gradients<Cell>(context, sweep);
  multiply_out(sweep);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are keywords and types
#define YOKE_BODIES_OF_CELL(Prefix, WorkerContext, T, Cell)                                                          \
  Prefix void RecurrentForward<T, Cell>::body(WorkerContext&, In<T, 3>, In<std::int32_t>, In<T, 2>, In<T, 2>, In<T>, \
                                              In<T>, Out<T, 2>, Out<T, 2>, Out<T, 2>, Out<T, 2>, Precision);         \
  Prefix void RecurrentBackward<T, Cell>::body(WorkerContext&, In<T, 3>, In<std::int32_t>, In<T, 2>, In<T, 2>,       \
                                               In<T, 2>, In<T, 2>, In<T, 2>, In<T, 2>, Out<T, 2>, Out<T, 2>,         \
                                               Out<T, 2>, Out<T>, Out<T>, bool, Precision)
// NOLINTEND(bugprone-macro-parentheses)

/// Compiles one device's bodies if `Prefix` is `template`, and leaves them to another file if it is `extern template`.
#define YOKE_RECURRENT_BODIES(Prefix, WorkerContext)            \
  YOKE_BODIES_OF_CELL(Prefix, WorkerContext, float, LstmCell);  \
  YOKE_BODIES_OF_CELL(Prefix, WorkerContext, double, LstmCell); \
  YOKE_BODIES_OF_CELL(Prefix, WorkerContext, float, GruCell);   \
  YOKE_BODIES_OF_CELL(Prefix, WorkerContext, double, GruCell)

}  // namespace yoke::detail
