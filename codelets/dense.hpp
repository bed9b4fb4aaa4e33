#pragma once

#include "yoke/codelets/matrix.hpp"

// Both bodies are the same calls to each device's matrix routines.
namespace yoke::detail {

/// y[n,o] = b[o] + sum over i of x[n,i] * w[o,i]. `b` is optional.
template <class T>
struct DenseForward {
  static constexpr auto name = "dense_forward";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<T, 2> x, In<T, 2> w, In<T> b, Out<T, 2> y, Precision precision) {
    multiply<T>(context, {matrix(x), matrix(w).transposed(), matrix(y), precision, b.data});
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

/// dx = dy w, dw = dy' x, db = sum over n of dy. `dx` and `db` are optional.
template <class T>
struct DenseBackward {
  static constexpr auto name = "dense_backward";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<T, 2> x, In<T, 2> w, In<T, 2> dy, Out<T, 2> dx, Out<T, 2> dw, Out<T> db,
                   Precision precision) {
    if (dx) multiply<T>(context, {matrix(dy), matrix(w), matrix(dx), precision});
    multiply<T>(context, {matrix(dy).transposed(), matrix(x), matrix(dw), precision});
    if (db) sum_columns(context, dy.data, dy.extent(0), dy.extent(1), db.data);
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

}  // namespace yoke::detail
