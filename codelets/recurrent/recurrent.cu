#include "yoke/codelets/recurrent/recurrent_bodies.hpp"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {
namespace {

template <class Chosen, class Body, class Otherwise>
struct Entry {
  Index columns;
  Chosen chosen;
  Body body;
  Otherwise otherwise;

  template <class Position>
  __device__ void operator()(Position i) const {
    const Position row = i / static_cast<Position>(columns), column = i % static_cast<Position>(columns);
    chosen(row) ? body(row, column) : otherwise(row, column);
  }
};

template <class T, class Source>
struct Fill {
  Matrix<T> to;
  Source source;

  template <class Position>
  __device__ void operator()(Position i) const {
    const Position row = i / static_cast<Position>(to.columns), column = i % static_cast<Position>(to.columns);
    const T* from = source(row);
    to(row, column) = from ? from[column] : 0;
  }
};

}  // namespace

template <class Chosen, class Body, class Otherwise>
void for_each_entry(CudaContext& context, Index rows, Index columns, Chosen chosen, Body body, Otherwise otherwise) {
  for_each_position(context, rows * columns, Entry<Chosen, Body, Otherwise>{columns, chosen, body, otherwise});
}

template <class T, class Source>
void fill_rows(CudaContext& context, Matrix<T> to, Source source) {
  for_each_position(context, to.rows * to.columns, Fill<T, Source>{to, source});
}

YOKE_RECURRENT_BODIES(extern template, CpuContext);
YOKE_RECURRENT_BODIES(template, CudaContext);

}  // namespace yoke::detail
