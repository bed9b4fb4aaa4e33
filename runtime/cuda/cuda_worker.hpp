#pragma once

#include <filesystem>
#include <string>

#include "yoke/runtime/context.hpp"
#include "yoke/runtime/task.hpp"

// Defined only in a CUDA build: call these under `if constexpr (with_cuda)`.
namespace yoke::detail {

std::string gpu_name(int worker);
/// Must be called on the worker's thread.
std::unique_ptr<Runner> make_cuda_runner(Engine& engine, int worker);
/// The cache folder of the engine whose worker gave a body this context.
std::filesystem::path cache_folder(CudaContext& context);
/// Another stream on that worker's multiprocessors, which the caller owns.
CUstream_st* new_stream(CudaContext& context);

}  // namespace yoke::detail
