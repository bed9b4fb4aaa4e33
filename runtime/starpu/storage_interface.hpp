#pragma once

#include <starpu.h>

#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::detail {

/// StarPU's view of a Storage on one memory node. Yoke has its own data interface so that it sees every allocation and
/// transfer, so that scratch memory is not pinned, and so that data in transit comes from a pool.
struct StorageInterface {
  Storage* storage;
  std::uintptr_t pointer;
  std::uintptr_t block = 0;  ///< what was allocated, in which `pointer` is aligned
  bool is_counted = true;    ///< against the memory's limit

  static StorageInterface& of(void* interface) { return *static_cast<StorageInterface*>(interface); }
  static StorageInterface& of(starpu_data_handle_t handle, unsigned node = STARPU_MAIN_RAM) {
    return of(starpu_data_get_interface_on_node(handle, node));
  }
  static starpu_data_interface_ops* operations();

  /// Returns the status that `start_copy` does, and adds the copy to the profile and the trace.
  int counted_copy(unsigned from_node, unsigned to_node, const std::function<int()>& start_copy) const;

 private:
  std::size_t allocation() const;
  std::size_t block_bytes() const;
  int flags() const;
  bool take_own_block(unsigned node, bool within_limit);

  static void register_handle(starpu_data_handle_t handle, int home, void* interface);
  static starpu_ssize_t allocate(void* interface, unsigned node);
  static void free(void* interface, unsigned node);
  static int copy(void* from, unsigned from_node, void* to, unsigned to_node, void* async);
};

}  // namespace yoke::detail
