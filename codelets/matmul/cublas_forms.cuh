#pragma once

#include "yoke/codelets/matmul/matrix.hpp"
#include "yoke/runtime/cuda/cuda_libraries.cuh"

// A product in cuBLAS's terms.
namespace yoke::detail {

template <class T>
inline constexpr cudaDataType cublas_type = std::is_same_v<T, double> ? CUDA_R_64F : CUDA_R_32F;

template <class T>
cublasComputeType_t compute_type(const Product<T>& product) {
  if (std::is_same_v<T, double>) return CUBLAS_COMPUTE_64F;
  if (product.precision == Precision::tf32) return CUBLAS_COMPUTE_32F_FAST_TF32;
  return product.precision == Precision::bf16 ? CUBLAS_COMPUTE_32F_FAST_16BF : CUBLAS_COMPUTE_32F;
}

template <class T>
cublasOperation_t form(const Matrix<T>& matrix) {
  return matrix.is_transposed() ? CUBLAS_OP_T : CUBLAS_OP_N;
}

}  // namespace yoke::detail
