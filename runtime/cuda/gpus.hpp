#pragma once

#include <string>
#include <vector>

// Defined only in a CUDA build: call these under `if constexpr (with_cuda)`.
namespace yoke::detail {

struct VisibleGpus {
  int count = 0;
  std::string why_none;
};

/// Makes no CUDA context.
VisibleGpus visible_gpus();

struct Gpu {
  int device;  ///< CUDA's number for it
  std::string name;
  std::size_t free_bytes = 0;
  std::string fault;  ///< why Yoke's kernels cannot run on it; empty if they can
};

/// Makes a context on a visible GPU, as its worker would, and loads a kernel. Changes the calling thread's device.
Gpu try_gpu(int device);

/// Throws InputError unless kernels can be confined to exactly so many of a GPU's multiprocessors.
void require_divisible(int device, int multiprocessors);

/// A name for each visible GPU that is the same in every process, whatever CUDA_VISIBLE_DEVICES calls it.
std::vector<std::string> gpu_identities();

/// Pinning host memory makes a context on the calling thread's GPU, which by default is the first and may be another
/// process's. This moves the thread to one of StarPU's GPUs, unless it is on one.
void use_a_gpu_of_starpu();

}  // namespace yoke::detail
