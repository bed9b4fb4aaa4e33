#pragma once

#include <algorithm>
#include <concepts>

#include "yoke/runtime/context.hpp"
#include "yoke/runtime/view.hpp"

// Matrix routines for the bodies of codelets, with a version for each device.
namespace yoke::detail {

/// A matrix whose rows or whose columns are contiguous.
template <class T>
struct Matrix {
  T* data;
  Index rows, columns, row_stride, column_stride = 1;

  YOKE_HOST_DEVICE T& operator()(Index row, Index column) const {
    return data[row * row_stride + column * column_stride];
  }
  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  template <std::same_as<const T> U>
  operator Matrix<U>() const {
    return {data, rows, columns, row_stride, column_stride};
  }

  /// BLAS's view of it, in row-major terms. With a single row or column both views hold, and the valid stride decides.
  bool is_transposed() const { return column_stride != 1 || row_stride < columns; }
  Index leading_stride() const { return is_transposed() ? std::max(column_stride, rows) : row_stride; }
};

template <class T, Access Mode>
Matrix<T> matrix(View<T, 2, Mode> view) {
  return {view.data, view.extent(0), view.extent(1), view.extent(1)};
}

/// c = a b, plus what the other members ask for. The rows of `c` are contiguous.
template <class T>
struct Product {
  Matrix<const T> a, b;
  Matrix<T> c;
  Precision precision;
  const T* bias = nullptr;  ///< added to every row
  bool accumulate = false;  ///< adds the old c
};

template <class T>
void multiply(CpuContext& context, const Product<T>& product);
template <class T>
void multiply(CudaContext& context, const Product<T>& product);

/// sums[column] = sum over rows of x[row, column], for a dense x.
template <class T>
void sum_columns(CpuContext& context, const T* x, Index rows, Index columns, T* sums);
template <class T>
void sum_columns(CudaContext& context, const T* x, Index rows, Index columns, T* sums);

}  // namespace yoke::detail
