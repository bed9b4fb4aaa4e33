#include "yoke/codelets/matmul/batched_product.hpp"
#include "yoke/codelets/matmul/cublas_forms.cuh"
#include "yoke/codelets/matmul/matrix_batch.hpp"
#include "yoke/codelets/matmul/small_product.cuh"
#include "yoke/codelets/support/instantiate.hpp"

namespace yoke::detail {

template <class T>
void multiply(CudaContext& context, const ProductBatch<T>& batch) {
  const Product<T>& p = batch.first;
  if (batch.count == 1) return multiply(context, p);
  if (is_small_product(batch.count * p.c.rows, p.c.columns, p.a.columns)) {
    const int rows = p.c.rows, columns = p.c.columns;
    return compute_together(context, SmallProduct(
                                         batch.count * rows, columns, p.a.columns,
                                         p.b.row_stride == 1 ? Contiguous::depth : Contiguous::columns,
                                         [=] __device__(int row, int column, int k) -> T {
                                           const Product<T> own = batch[row / rows];
                                           return own.a(row % rows, k) * own.b(k, column);
                                         },
                                         [=] __device__(int row, int column, T sum) {
                                           T& c = batch[row / rows].c(row % rows, column);
                                           c = sum + (batch.first.accumulate ? c : 0);
                                         }));
  }
  constexpr cudaDataType type = cublas_type<T>;
  const T alpha = 1, beta = p.accumulate ? 1 : 0;
  // cuBLAS is column-major, so it is asked for the transposes: c' = b' a'.
  check(cublasGemmStridedBatchedEx_64(context.cublas(), form(p.b), form(p.a), p.c.columns, p.c.rows, p.a.columns,
                                      &alpha, p.b.data, type, p.b.leading_stride(), batch.b_step, p.a.data, type,
                                      p.a.leading_stride(), batch.a_step, &beta, p.c.data, type, p.c.row_stride,
                                      batch.c_step, batch.count, compute_type(p), CUBLAS_GEMM_DEFAULT),
        "a batch of matrix products");
}

template <class T>
void BatchedProduct<T>::cuda(CudaContext& context, In<T, 3> a, In<T, 3> b, Out<T, 3> c, bool transposes_a,
                             bool transposes_b, Precision precision) {
  multiply(context, ProductBatch<T>(a, b, c, transposes_a, transposes_b, precision));
}

template void multiply(CudaContext&, const ProductBatch<float>&);
template void multiply(CudaContext&, const ProductBatch<double>&);
YOKE_INSTANTIATE(BatchedProduct);

}  // namespace yoke::detail
