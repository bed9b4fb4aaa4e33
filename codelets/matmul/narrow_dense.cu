#include <cublasLt.h>

#include "yoke/codelets/matmul/cublas_forms.cuh"
#include "yoke/codelets/matmul/narrow_dense.hpp"
#include "yoke/codelets/support/algorithm_search.hpp"
#include "yoke/codelets/support/pack.cuh"

namespace yoke::detail {
namespace {

/// All that an algorithm depends on.
struct Problem {
  Index rows, columns, depth, transposes_a, transposes_b, result_bytes, has_bias, adds, alignment;
};

/// A product in cuBLASLt, which is column-major and so is asked for the transpose: c' = b' a'.
class LtProduct {
 public:
  template <class C>
  LtProduct(CudaContext& context, const Problem& problem, const NarrowProduct<C>& p) : library_(library_of(context)) {
    check(cublasLtMatmulDescCreate(operation_.out(), CUBLAS_COMPUTE_32F, CUDA_R_32F), what);
    set(CUBLASLT_MATMUL_DESC_TRANSA, form(p.b));
    set(CUBLASLT_MATMUL_DESC_TRANSB, form(p.a));
    if (p.bias)
      set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS), set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, p.bias);
    describe(first_, p.b);
    describe(second_, p.a);
    check(cublasLtMatrixLayoutCreate(result_.out(), is_narrow<C> ? CUDA_R_16BF : CUDA_R_32F, problem.columns,
                                     problem.rows, problem.columns),
          what);

    cublasLtMatmulHeuristicResult_t found[8];
    const int count = list_algorithms(static_cast<std::uint32_t>(problem.alignment), found);
    const int number = fastest_algorithm(context, hash_of(problem, cublasLtGetVersion()), count, count, [&](int n) {
      return Algorithm{static_cast<Index>(found[n].workspaceSize), [&, n](void* workspace) {
                         return run(context, p, found[n], workspace) == CUBLAS_STATUS_SUCCESS;
                       }};
    });
    if (count == 0) throw Error("cuBLASLt has no algorithm for a product in bf16");
    chosen_ = found[number >= 0 && number < count ? number : 0];
  }

  template <class C>
  void run(CudaContext& context, const NarrowProduct<C>& p) {
    check(run(context, p, chosen_, context.workspace<std::byte>(static_cast<Index>(chosen_.workspaceSize))), what);
  }

 private:
  static constexpr auto what = "a matrix product in bf16";
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
  struct Library {
    Owned<cublasLtHandle_t, cublasLtDestroy> handle;
  };

  static std::shared_ptr<Library> library_of(CudaContext& context) {
    return context.cached(0, [] {
      const auto library = std::make_shared<Library>();
      check(cublasLtCreate(library->handle.out()), "cublasLtCreate");
      return library;
    });
  }

  static void describe(Layout& layout, const Matrix<const BFloat16>& m) {
    const Index outer = m.is_transposed() ? m.columns : m.rows, inner = m.is_transposed() ? m.rows : m.columns;
    check(cublasLtMatrixLayoutCreate(layout.out(), CUDA_R_16BF, inner, outer, m.leading_stride()), what);
  }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, const T& value) {
    check(cublasLtMatmulDescSetAttribute(operation_, attribute, static_cast<const void*>(&value), sizeof(T)), what);
  }

  template <int Most>
  int list_algorithms(std::uint32_t alignment, cublasLtMatmulHeuristicResult_t (&found)[Most]) const {
    Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference;
    check(cublasLtMatmulPreferenceCreate(preference.out()), what);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      check(cublasLtMatmulPreferenceSetAttribute(preference, attribute, &value, sizeof value), what);
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::uint64_t{32} << 20);
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, std::uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto attribute :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES})
      prefer(attribute, alignment);
    int count = 0;
    check(cublasLtMatmulAlgoGetHeuristic(library_->handle, operation_, first_, second_, result_, result_, preference,
                                         Most, found, &count),
          what);
    return count;
  }

  template <class C>
  cublasStatus_t run(CudaContext& context, const NarrowProduct<C>& p, const cublasLtMatmulHeuristicResult_t& algorithm,
                     void* workspace) {
    const float alpha = 1, beta = p.added ? 1 : 0;
    if (p.bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, p.bias);
    return cublasLtMatmul(library_->handle, operation_, &alpha, p.b.data, first_, p.a.data, second_, &beta,
                          p.added ? static_cast<const void*>(p.added) : p.c, result_, p.c, result_, &algorithm.algo,
                          workspace, algorithm.workspaceSize, context.stream());
  }

  std::shared_ptr<Library> library_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  Layout first_, second_, result_;
  cublasLtMatmulHeuristicResult_t chosen_{};
};

template <int Lanes>
struct Sums : Pack<float, Lanes> {
  __device__ void operator+=(const Sums& other) {
#pragma unroll
    for (int lane = 0; lane < Lanes; ++lane) this->at[lane] += other.at[lane];
  }
};

template <int Lanes>
void sum_packs(CudaContext& context, const BFloat16* x, Index rows, Index columns, float* sums) {
  sum_rows<Sums<Lanes>>(
      context, rows, columns / Lanes,
      [=] __device__(Index row, Index pack) {
        const Pack<BFloat16, Lanes> values = load_pack<Lanes>(x + row * columns + pack * Lanes);
        Sums<Lanes> terms;
        for (int lane = 0; lane < Lanes; ++lane) terms.at[lane] = values.at[lane];
        return terms;
      },
      [=] __device__(Index pack, const Sums<Lanes>& total) {
        for (int lane = 0; lane < Lanes; ++lane) sums[pack * Lanes + lane] = total.at[lane];
      });
}

}  // namespace

template <class C>
void multiply_in_library(CudaContext& context, const NarrowProduct<C>& p) {
  std::uintptr_t bits = 16;
  for (const void* address : std::initializer_list<const void*>{p.a.data, p.b.data, p.c, p.bias, p.added})
    bits |= reinterpret_cast<std::uintptr_t>(address);
  const Problem problem{p.a.rows,
                        p.b.columns,
                        p.a.columns,
                        p.a.is_transposed(),
                        p.b.is_transposed(),
                        sizeof(C),
                        p.bias != nullptr,
                        p.added != nullptr,
                        static_cast<Index>(bits & -bits)};
  context.cached(problem, [&] { return LtProduct(context, problem, p); }).run(context, p);
}

void sum_columns(CudaContext& context, const BFloat16* x, Index rows, Index columns, float* sums) {
  const Context::Scope scope(context);
  with_lanes<BFloat16>(fits_packs<stored_lanes<BFloat16>>(columns, x),
                       [&]<int Lanes> { sum_packs<Lanes>(context, x, rows, columns, sums); });
}

template void multiply_in_library(CudaContext&, const NarrowProduct<float>&);
template void multiply_in_library(CudaContext&, const NarrowProduct<BFloat16>&);

}  // namespace yoke::detail
