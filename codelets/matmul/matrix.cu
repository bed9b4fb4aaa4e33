#include "yoke/codelets/matmul/cublas_forms.cuh"
#include "yoke/codelets/matmul/small_product.cuh"
#include "yoke/codelets/support/launch.cuh"

namespace yoke::detail {
namespace {

template <class T>
__device__ void finish(const Product<T>& p, Index row, Index column, T sum) {
  p.c(row, column) = sum + (p.bias ? p.bias[column] : 0) + (p.accumulate ? p.c(row, column) : 0);
}

template <class T>
void multiply_small(CudaContext& context, const Product<T>& p) {
  compute_together(
      context, SmallProduct(
                   p.c.rows, p.c.columns, p.a.columns, p.b.row_stride == 1 ? Contiguous::depth : Contiguous::columns,
                   [=] __device__(int row, int column, int k) -> T { return p.a(row, k) * p.b(k, column); },
                   [=] __device__(int row, int column, T sum) { finish(p, row, column, sum); }));
}

}  // namespace

template <class T>
void multiply(CudaContext& context, const Product<T>& p) {
  if (is_small_product(p.c.rows, p.c.columns, p.a.columns)) return multiply_small(context, p);
  if (p.bias) {
    for_each(context, p.c.rows * p.c.columns,
             [=] __device__(Index i) { finish(p, i / p.c.columns, i % p.c.columns, T{}); });
  }
  constexpr cudaDataType type = cublas_type<T>;
  const T alpha = 1, beta = p.bias || p.accumulate ? 1 : 0;
  // cuBLAS is column-major, so it is asked for the transpose: c' = b' a'.
  check(cublasGemmEx_64(context.cublas(), form(p.b), form(p.a), p.c.columns, p.c.rows, p.a.columns, &alpha, p.b.data,
                        type, p.b.leading_stride(), p.a.data, type, p.a.leading_stride(), &beta, p.c.data, type,
                        p.c.row_stride, compute_type(p), CUBLAS_GEMM_DEFAULT),
        "a matrix product");
}

template <class T>
void sum_columns(CudaContext& context, const T* x, Index rows, Index columns, T* sums) {
  const Context::Scope scope(context);
  sum_rows<T>(context, rows, columns, LoadMatrix<T>{x, columns},
              [=] __device__(Index column, T sum) { sums[column] = sum; });
}

template void multiply(CudaContext&, const Product<float>&);
template void multiply(CudaContext&, const Product<double>&);
template void sum_columns(CudaContext&, const float*, Index, Index, float*);
template void sum_columns(CudaContext&, const double*, Index, Index, double*);

}  // namespace yoke::detail
