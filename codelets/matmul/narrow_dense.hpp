#pragma once

#include "yoke/codelets/elementwise/convert.hpp"
#include "yoke/codelets/matmul/matrix.hpp"
#include "yoke/codelets/support/bf16_cores.hpp"
#include "yoke/codelets/support/side_by_side.hpp"

// A dense layer whose activations and working weights are bf16. Sums, and the weights' gradients, are f32.
namespace yoke::detail {

/// c = a b + bias + added, stored as `C`. `c` and `added` are dense. The last two are optional, and only for bf16.
template <class C>
struct NarrowProduct {
  Matrix<const BFloat16> a, b;
  C* c;
  const BFloat16 *bias = nullptr, *added = nullptr;
};

// Only for a device that `has_bf16_cores`.
template <class C>
void multiply_in_library(CpuContext& context, const NarrowProduct<C>& product);
template <class C>
void multiply_in_library(CudaContext& context, const NarrowProduct<C>& product);

void sum_columns(CpuContext& context, const BFloat16* x, Index rows, Index columns, float* sums);
void sum_columns(CudaContext& context, const BFloat16* x, Index rows, Index columns, float* sums);

template <class WorkerContext, class C>
void multiply(WorkerContext& context, const NarrowProduct<C>& p) {
  const Context::Scope scope(context);
  if (has_bf16_cores(context)) return multiply_in_library(context, p);
  const auto widened = [&](const Matrix<const BFloat16>& m) -> Matrix<const float> {
    return {read_as<float>(context, m.data, m.rows * m.columns), m.rows, m.columns, m.row_stride, m.column_stride};
  };
  const Index rows = p.a.rows, columns = p.b.columns;
  write_as<float>(context, p.c, rows * columns, [&](float* c) {
    if (p.added) convert(context, p.added, c, rows * columns);
    multiply<float>(context, {widened(p.a),
                              widened(p.b),
                              {c, rows, columns, columns},
                              Precision::f32,
                              p.bias ? read_as<float>(context, p.bias, columns) : nullptr,
                              p.added != nullptr});
  });
}

/// y = x wᵀ + b + added, or with x w if `is_transposed`. `b` and `added` are optional.
struct NarrowDenseForward {
  static constexpr auto name = "dense_forward";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<BFloat16, 2> x, In<BFloat16, 2> w, In<BFloat16> b, In<BFloat16> added,
                   Out<BFloat16> y, bool is_transposed) {
    multiply(context, NarrowProduct<BFloat16>{matrix(x), is_transposed ? matrix(w) : matrix(w).transposed(), y.data,
                                              b.data, added.data});
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

/// Each gradient is optional, and so is `added`, which is added to dx.
struct NarrowDenseBackward {
  static constexpr auto name = "dense_backward";

  template <class WorkerContext>
  static void body(WorkerContext& context, In<BFloat16, 2> x, In<BFloat16, 2> w, In<BFloat16, 2> dy, In<BFloat16> added,
                   Out<BFloat16> dx, Out<float> dw, Out<float> db, bool is_transposed) {
    const auto of_input = [&] {
      if (dx)
        multiply(context, NarrowProduct<BFloat16>{matrix(dy), is_transposed ? matrix(w).transposed() : matrix(w),
                                                  dx.data, nullptr, added.data});
    };
    const auto of_weight = [&](WorkerContext& on) {
      if (dw)
        multiply(on, NarrowProduct<float>{matrix(is_transposed ? x : dy).transposed(), matrix(is_transposed ? dy : x),
                                          dw.data});
    };
    const auto of_bias = [&](WorkerContext& on) {
      if (db) sum_columns(on, dy.data, dy.extent(0), dy.extent(1), db.data);
    };
    if (!has_bf16_cores(context)) return of_weight(context), of_bias(context), of_input();  // a branch has no cuBLAS
    side_by_side(context, of_weight, [&] { db ? side_by_side(context, of_bias, of_input) : of_input(); });
  }
  static constexpr auto cpu = body<CpuContext>;
  static constexpr auto cuda = body<CudaContext>;
};

}  // namespace yoke::detail
