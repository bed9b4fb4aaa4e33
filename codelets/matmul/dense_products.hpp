#pragma once

#include "yoke/codelets/matmul/matrix.hpp"

namespace yoke::detail {

/// A dense layer's gradients, from that of its sums, as calls to either device's matrix routines.
template <class T, class WorkerContext>
void dense_gradients(WorkerContext& context, In<T, 2> x, In<T, 2> w, In<T, 2> dz, Out<T, 2> dx, Out<T, 2> dw, Out<T> db,
                     Precision precision) {
  if (dx) multiply<T>(context, {matrix(dz), matrix(w), matrix(dx), precision});
  if (dw) multiply<T>(context, {matrix(dz).transposed(), matrix(x), matrix(dw), precision});
  if (db) sum_columns(context, dz.data, dz.extent(0), dz.extent(1), db.data);
}

}  // namespace yoke::detail
