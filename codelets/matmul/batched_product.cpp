#include "yoke/codelets/matmul/batched_product.hpp"

#include "yoke/codelets/matmul/matrix_batch.hpp"
#include "yoke/codelets/support/instantiate.hpp"
#include "yoke/codelets/support/vectorized.hpp"

namespace yoke::detail {

template <class T>
void multiply(CpuContext& context, const ProductBatch<T>& batch) {
  const auto multiply_some = [&](Index first, Index last, int) {
    for (Index n = first; n < last; ++n) multiply(context, batch[n]);
  };
  // The team shares the products if there are enough, and otherwise each product. OpenMP does not nest the two.
  if (batch.count < context.threads()) return multiply_some(0, batch.count, 0);
  const Index work = batch.first.c.rows * batch.first.c.columns * batch.first.a.columns;
  context.parallel_for(batch.count, 8 * team_grain / (work + 1) + 1, multiply_some);
}

template <class T>
void BatchedProduct<T>::cpu(CpuContext& context, In<T, 3> a, In<T, 3> b, Out<T, 3> c, bool transposes_a,
                            bool transposes_b, Precision precision) {
  multiply(context, ProductBatch<T>(a, b, c, transposes_a, transposes_b, precision));
}

template void multiply(CpuContext&, const ProductBatch<float>&);
template void multiply(CpuContext&, const ProductBatch<double>&);
YOKE_INSTANTIATE(BatchedProduct);

}  // namespace yoke::detail
