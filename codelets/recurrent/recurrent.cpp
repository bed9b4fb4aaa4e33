#include "yoke/codelets/recurrent/recurrent_bodies.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class Chosen, class Body, class Otherwise>
void for_each_entry(CpuContext& context, Index rows, Index columns, Chosen chosen, Body body, Otherwise otherwise) {
  constexpr Index operations_per_cell = 16;
  for_each_row(context, rows, operations_per_cell * columns, [=](Index row) {
    if (chosen(row)) {
#pragma omp simd
      for (Index column = 0; column < columns; ++column) body(row, column);
    } else {
      for (Index column = 0; column < columns; ++column) otherwise(row, column);
    }
  });
}

template <class T, class Source>
void fill_rows(CpuContext& context, Matrix<T> to, Source source) {
  for_each_row(context, to.rows, to.columns, [=](Index row) {
    const T* from = source(row);
    from ? std::copy_n(from, to.columns, &to(row, 0)) : std::fill_n(&to(row, 0), to.columns, T{});
  });
}

YOKE_RECURRENT_BODIES(extern template, CudaContext);
YOKE_RECURRENT_BODIES(template, CpuContext);

}  // namespace yoke::detail
