#pragma once

#include "yoke/runtime/runtime.hpp"

namespace yoke::detail {

/// The machine, and what StarPU makes of it.
struct Inventory {
  struct Topology {
    int packages, numa_nodes, cores, threads;
    std::vector<std::size_t> cache_bytes;  ///< of one data cache at each level, from the first
  };
  struct Memory {
    std::string name;
    std::size_t bytes;  ///< what StarPU may use
  };
  /// A copy from one memory to another, as StarPU timed it.
  struct Link {
    unsigned from, to;
    double megabytes_per_second, latency_us;
  };

  Topology topology;
  std::vector<Memory> memories;  ///< by Worker::memory_node
  std::vector<Link> links;
  std::string scheduler;
  std::string why_no_gpu;  ///< empty if there is a CUDA worker
};

Inventory take_inventory(const Runtime& runtime);

}  // namespace yoke::detail
