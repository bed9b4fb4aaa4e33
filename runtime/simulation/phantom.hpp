#pragma once

#include <cerrno>
#include <cstdint>

#include <starpu.h>

namespace yoke::detail {

/// A StarPU data interface for data that has a size and no memory.
struct Phantom {
  std::size_t bytes;

  static std::size_t bytes_of(void* interface) { return static_cast<Phantom*>(interface)->bytes; }
  static std::size_t bytes_of(starpu_data_handle_t handle) {
    return bytes_of(starpu_data_get_interface_on_node(handle, STARPU_MAIN_RAM));
  }

  static void register_handle(starpu_data_handle_t handle, int /*home*/, void* interface) {
    for (int node = 0; node < STARPU_MAXNODES; ++node)
      static_cast<Phantom*>(starpu_data_get_interface_on_node(handle, node))->bytes = bytes_of(interface);
  }

  /// The planner has checked the host's memory, which has nowhere to evict to.
  static starpu_ssize_t allocate(void* interface, unsigned node) {
    if (node != STARPU_MAIN_RAM && starpu_memory_allocate(node, bytes_of(interface), 0) != 0) return -ENOMEM;
    return static_cast<starpu_ssize_t>(bytes_of(interface));
  }

  static void free(void* interface, unsigned node) {
    if (node != STARPU_MAIN_RAM) starpu_memory_deallocate(node, bytes_of(interface));
  }

  static starpu_data_interface_ops* operations() {
    // SimGrid makes the copies, but StarPU routes them through the host unless there is such a method.
    static const starpu_data_copy_methods copies{
        .any_to_any = [](void*, unsigned, void*, unsigned, void*) { return 0; }};
    static starpu_data_interface_ops ops{
        .register_data_handle = register_handle,
        .allocate_data_on_node = allocate,
        .free_data_on_node = free,
        .copy_methods = &copies,
        .get_size = bytes_of,
        .footprint = [](starpu_data_handle_t handle) { return static_cast<std::uint32_t>(bytes_of(handle)); },
        .interfaceid = static_cast<starpu_data_interface_id>(starpu_data_interface_get_next_id()),
        .interface_size = sizeof(Phantom),
        .dontcache = 1,
        .name = const_cast<char*>("phantom"),
    };
    return &ops;
  }
};

}  // namespace yoke::detail
