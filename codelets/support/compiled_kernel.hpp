#pragma once

#include <memory>
#include <string>

#include "yoke/runtime/context.hpp"
#include "yoke/runtime/models/cache.hpp"

struct CUfunc_st;  // NOLINT(readability-identifier-naming)

// Kernels that are compiled while a program runs. Defined only in a CUDA build.
namespace yoke::detail {

/// Machine code for GPUs of `architecture`, such as 90, or PTX if NVRTC does not know them. It needs no GPU, and is
/// kept in `cache`. Products and sums are rounded separately, so that a formula gives the same bits in every kernel.
std::string compile_for_gpu(const std::string& source, int architecture, const Cache& cache);

/// A kernel on the calling worker's GPU. Keep it in `context.cached`, so that no stream capture compiles it.
class CompiledKernel {
 public:
  CompiledKernel(CudaContext& context, const std::string& source, const char* name);

  /// `parameters` holds the address of each. From Hopper on, the kernel may start while earlier ones still run, and so
  /// must execute `griddepcontrol.wait` before it touches global memory.
  void launch(CudaContext& context, unsigned blocks, unsigned threads, const void* const* parameters) const;

 private:
  std::shared_ptr<void> module_;
  CUfunc_st* function_ = nullptr;
  bool starts_early_ = false;
};

}  // namespace yoke::detail
