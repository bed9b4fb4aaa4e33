#pragma once

#include "yoke/codelets/matmul/matrix.hpp"

namespace yoke::detail {

/// `count` products of one shape. Each factor of the next lies its step further on.
template <class T>
struct ProductBatch {
  Product<T> first;
  Index count, a_step, b_step, c_step;

  ProductBatch(const Product<T>& product, Index products, Index a_distance, Index b_distance, Index c_distance)
      : first(product), count(products), a_step(a_distance), b_step(b_distance), c_step(c_distance) {}
  ProductBatch(In<T, 3> a, In<T, 3> b, Out<T, 3> c, bool transposes_a, bool transposes_b, Precision precision)
      : first{first_of(a, transposes_a), first_of(b, transposes_b), first_of(c, false), precision},
        count(c.extent(0)),
        a_step(step_of(a)),
        b_step(step_of(b)),
        c_step(step_of(c)) {
    if (b_step != 0 || a_step == 0 || transposes_a) return;
    // The rows of every a meet the same b, so they make one product.
    first.a.rows = first.c.rows *= count;
    count = 1;
  }

  YOKE_HOST_DEVICE Product<T> operator[](Index n) const {
    Product<T> product = first;
    product.a.data += n * a_step, product.b.data += n * b_step, product.c.data += n * c_step;
    return product;
  }

 private:
  template <class E, Access Mode>
  static Matrix<E> first_of(View<E, 3, Mode> view, bool transposes) {
    const Matrix<E> stored{view.data, view.extent(1), view.extent(2), view.extent(2)};
    return transposes ? stored.transposed() : stored;
  }
  static Index step_of(const auto& view) { return view.extent(0) == 1 ? 0 : view.extent(1) * view.extent(2); }
};

/// The products have no bias.
template <class T>
void multiply(CpuContext& context, const ProductBatch<T>& batch);
template <class T>
void multiply(CudaContext& context, const ProductBatch<T>& batch);

}  // namespace yoke::detail
