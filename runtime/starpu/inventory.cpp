#include "yoke/runtime/starpu/inventory.hpp"

#include <hwloc.h>
#include <starpu.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/starpu/engine.hpp"

namespace yoke::detail {
namespace {

Inventory::Topology read_topology() {
  hwloc_topology_t machine = nullptr;
  if (hwloc_topology_init(&machine) != 0) throw Error("hwloc did not start");
  const std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> owner(machine, hwloc_topology_destroy);
  if (hwloc_topology_load(machine) != 0) throw Error("hwloc cannot read this machine's topology");

  const auto count = [&](hwloc_obj_type_t type) { return hwloc_get_nbobjs_by_type(machine, type); };
  Inventory::Topology topology{count(HWLOC_OBJ_PACKAGE), count(HWLOC_OBJ_NUMANODE), count(HWLOC_OBJ_CORE),
                               count(HWLOC_OBJ_PU)};
  for (const hwloc_obj_type_t level : {HWLOC_OBJ_L1CACHE, HWLOC_OBJ_L2CACHE, HWLOC_OBJ_L3CACHE}) {
    const hwloc_obj* cache = hwloc_get_obj_by_type(machine, level, 0);
    if (!cache) break;
    topology.cache_bytes.push_back(cache->attr->cache.size);
  }
  return topology;
}

}  // namespace

Inventory take_inventory(const Runtime& runtime) {
  const Engine& engine = *runtime.engine();
  Inventory inventory{
      .topology = read_topology(), .scheduler = engine.settings().scheduler, .why_no_gpu = engine.why_no_gpu()};
  const unsigned nodes = starpu_memory_nodes_get_count();
  for (unsigned from = 0; from < nodes; ++from) {
    char name[128] = {};
    starpu_memory_node_get_name(from, name, sizeof name);
    const starpu_ssize_t total = starpu_memory_get_total(from);
    inventory.memories.push_back({name, total > 0 ? total : engine.host_memory()});
    for (unsigned to = 0; to < nodes; ++to) {
      if (to != from)
        inventory.links.push_back({from, to, starpu_transfer_bandwidth(from, to), starpu_transfer_latency(from, to)});
    }
  }
  return inventory;
}

}  // namespace yoke::detail
