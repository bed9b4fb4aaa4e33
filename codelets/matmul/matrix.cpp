#include "yoke/codelets/matmul/matrix.hpp"

#include <cblas.h>
#include <oneapi/dnnl/dnnl.h>

#include "yoke/codelets/support/vectorized.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke::detail {
namespace {

// A worker limits the libraries' threads through OpenMP alone, and expects their calls to return finished.
static_assert(DNNL_CPU_RUNTIME == DNNL_RUNTIME_OMP, "Yoke needs a oneDNN that was built for OpenMP");
[[maybe_unused]] const bool has_limited_blas = [] {
  if (openblas_get_parallel() == OPENBLAS_THREAD) openblas_set_num_threads(1);
  return true;
}();

template <class T>
void finish(const Product<T>& p, Index row, Index column, T sum) {
  p.c(row, column) = sum + (p.bias ? p.bias[column] : 0) + (p.accumulate ? p.c(row, column) : 0);
}

/// A tile of c as dot products, for contiguous rows of a and columns of b. Columns past `last` repeat the last one.
template <class S, int Rows, class T>
void dot_tile(const Product<T>& p, Index row, Index column, Index last) {
  constexpr int columns = S::registers == 32 ? 5 : 2;
  const Index depth = p.a.columns, whole = depth - depth % S::lanes;
  const T* b[columns];
  for (int j = 0; j < columns; ++j) b[j] = &p.b(0, std::min(column + j, last - 1));
  typename S::Vector sums[Rows][columns] = {};
  for (Index k = 0; k < whole; k += S::lanes) {
    for (int i = 0; i < Rows; ++i) {
      for (int j = 0; j < columns; ++j) sums[i][j] += S::load(&p.a(row + i, 0) + k) * S::load(b[j] + k);
    }
  }
  T totals[Rows][columns];
  for (int i = 0; i < Rows; ++i) {
    for (int j = 0; j < columns; ++j) totals[i][j] = S::sum(sums[i][j]);
  }
  for (Index k = whole; k < depth; ++k) {
    for (int i = 0; i < Rows; ++i) {
      for (int j = 0; j < columns; ++j) totals[i][j] += (&p.a(row + i, 0))[k] * b[j][k];
    }
  }
  for (int i = 0; i < Rows; ++i) {
    for (int j = 0; j < columns && column + j < last; ++j) finish(p, row + i, column + j, totals[i][j]);
  }
}

/// A tile of c as a sum of scaled rows of b, which are contiguous.
template <class S, int Rows, int Vectors, class T>
void axpy_tile(const Product<T>& p, Index row, Index column) {
  typename S::Vector sums[Rows][Vectors] = {};
  for (Index k = 0; k < p.a.columns; ++k) {
    for (int i = 0; i < Rows; ++i) {
      for (int j = 0; j < Vectors; ++j) sums[i][j] += p.a(row + i, k) * S::load(&p.b(k, 0) + column + j * S::lanes);
    }
  }
  for (int i = 0; i < Rows; ++i) {
    for (int j = 0; j < Vectors; ++j) {
      T* c = &p.c(row + i, 0) + column + j * S::lanes;
      if (p.bias) sums[i][j] += S::load(p.bias + column + j * S::lanes);
      S::store(c, p.accumulate ? sums[i][j] + S::load(c) : sums[i][j]);
    }
  }
}

/// Calls `tile<Rows>(row)` to cover all rows.
template <class Tile>
void for_row_tiles(Index rows, const Tile& tile) {
  Index row = 0;
  for (; row + 4 <= rows; row += 4) tile.template operator()<4>(row);
  for (; row < rows; ++row) tile.template operator()<1>(row);
}

template <int Bytes, class T>
void axpy_columns(const Product<T>& p, Index column, Index last) {
  using S = Simd<T, Bytes>;
  constexpr int wide = S::registers / 8;
  for (; column + wide * S::lanes <= last; column += wide * S::lanes) {
    for_row_tiles(p.c.rows, [&]<int Rows>(Index row) { axpy_tile<S, Rows, wide>(p, row, column); });
  }
  for (; column + S::lanes <= last; column += S::lanes) {
    for_row_tiles(p.c.rows, [&]<int Rows>(Index row) { axpy_tile<S, Rows, 1>(p, row, column); });
  }
  using Narrow = Simd<T, 16>;
  for (; column + Narrow::lanes <= last; column += Narrow::lanes) {
    for_row_tiles(p.c.rows, [&]<int Rows>(Index row) { axpy_tile<Narrow, Rows, 1>(p, row, column); });
  }
  for (; column < last; ++column) {
    for (Index row = 0; row < p.c.rows; ++row) {
      T sum = 0;
      for (Index k = 0; k < p.a.columns; ++k) sum += p.a(row, k) * p.b(k, column);
      finish(p, row, column, sum);
    }
  }
}

/// With one side this short, copying the operands into a library's blocked form costs more than it saves.
template <class T>
void multiply_thin(CpuContext& context, const Product<T>& p) {
  const Index grain = std::max<Index>(8 * team_grain / (p.c.rows * p.a.columns), 1);
  context.parallel_for(p.c.columns, grain, [&](Index first, Index last, int) {
    vectorized([=]<int Bytes> {
      using S = Simd<T, Bytes>;
      if (!p.b.is_transposed()) return axpy_columns<Bytes>(p, first, last);
      for_row_tiles(p.c.rows, [&]<int Rows>(Index row) {
        for (Index column = first; column < last; column += S::registers == 32 ? 5 : 2) {
          dot_tile<S, Rows>(p, row, column, last);
        }
      });
    });
  });
}

void multiply_in_library(const Product<float>& p, float beta) {
  const dnnl_status_t status =
      dnnl_sgemm(p.a.is_transposed() ? 'T' : 'N', p.b.is_transposed() ? 'T' : 'N', p.c.rows, p.c.columns, p.a.columns,
                 1, p.a.data, p.a.leading_stride(), p.b.data, p.b.leading_stride(), beta, p.c.data, p.c.row_stride);
  if (status != dnnl_success) throw Error("a matrix product failed in oneDNN with status " + std::to_string(status));
}

void multiply_in_library(const Product<double>& p, double beta) {
  const auto form = [](const auto& m) { return m.is_transposed() ? CblasTrans : CblasNoTrans; };
  cblas_dgemm(CblasRowMajor, form(p.a), form(p.b), p.c.rows, p.c.columns, p.a.columns, 1, p.a.data,
              p.a.leading_stride(), p.b.data, p.b.leading_stride(), beta, p.c.data, p.c.row_stride);
}

}  // namespace

template <class T>
void multiply(CpuContext& context, const Product<T>& p) {
  const bool has_kernel = !p.b.is_transposed() || p.a.column_stride == 1;
  if (has_kernel && std::min({p.c.rows, p.c.columns, p.a.columns}) <= 16) return multiply_thin(context, p);
  if (p.bias) {
    for_each_row(context, p.c.rows, p.c.columns, [=](Index row) {
      T* c = &p.c(row, 0);
      for (Index j = 0; j < p.c.columns; ++j) c[j] = p.accumulate ? c[j] + p.bias[j] : p.bias[j];
    });
  }
  multiply_in_library(p, p.bias || p.accumulate ? 1 : 0);
}

template <class T>
void sum_columns(CpuContext& context, const T* x, Index rows, Index columns, T* sums) {
  // Summing blocks of rows first keeps the rounding error of a long sum small.
  constexpr Index block_rows = 256;
  const Context::Scope scope(context);
  const Index blocks = (rows + block_rows - 1) / block_rows;
  T* partial = blocks == 1 ? sums : context.workspace<T>(blocks * columns);
  for_each_row(context, blocks, block_rows * columns, [=](Index block) {
    T* sum = partial + block * columns;
    std::fill_n(sum, columns, T{});
    for (Index row = block * block_rows; row < std::min(rows, (block + 1) * block_rows); ++row) {
      for (Index j = 0; j < columns; ++j) sum[j] += x[row * columns + j];
    }
  });
  if (blocks > 1) sum_columns(context, partial, blocks, columns, sums);
}

template void multiply(CpuContext&, const Product<float>&);
template void multiply(CpuContext&, const Product<double>&);
template void sum_columns(CpuContext&, const float*, Index, Index, float*);
template void sum_columns(CpuContext&, const double*, Index, Index, double*);

}  // namespace yoke::detail
