#include "yoke/runtime/cuda/gpu_copies.hpp"
#include "yoke/runtime/cuda/task_ends.cuh"
#include "yoke/runtime/starpu/storage_interface.hpp"

namespace yoke::detail {
namespace {

template <cudaMemcpyKind Kind>
int queue_copy(void* from, unsigned from_node, void* to, unsigned to_node, cudaStream_t transfers) {
  TaskEnds::await_tails(from_node, transfers);
  TaskEnds::await_tails(to_node, transfers);
  const StorageInterface& source = StorageInterface::of(from);
  return source.counted_copy(from_node, to_node, [&] {
    return starpu_cuda_copy_async_sync(Storage::pointer_in(from), from_node, Storage::pointer_in(to), to_node,
                                       source.storage->bytes(), transfers, Kind);
  });
}

}  // namespace

void add_gpu_copies(starpu_data_copy_methods& methods) {
  methods.ram_to_cuda_async = queue_copy<cudaMemcpyHostToDevice>;
  methods.cuda_to_ram_async = queue_copy<cudaMemcpyDeviceToHost>;
  methods.cuda_to_cuda_async = queue_copy<cudaMemcpyDeviceToDevice>;
}

void await_tails(unsigned node) { TaskEnds::await_tails(node, nullptr); }

}  // namespace yoke::detail
