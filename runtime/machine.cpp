#include "yoke/runtime/machine.hpp"

#include <algorithm>
#include <climits>
#include <fstream>

#include <hwloc.h>
#include <sched.h>
#include <unistd.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

namespace fs = std::filesystem;

/// The limit in one group's folder: "QUOTA PERIOD" in one file under cgroup v2, and in two under v1.
std::optional<int> quota_in(const fs::path& group) {
  long quota = 0, period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? std::optional<int>(std::max(1L, quota / period)) : std::nullopt;
}

std::optional<std::size_t> memory_in(const fs::path& group) {
  for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
    if (std::size_t bytes = 0; std::ifstream(group / file) >> bytes) return bytes;
  }
  return std::nullopt;
}

template <class T>
std::optional<T> least_limit(const fs::path& root, std::string_view controller,
                             std::optional<T> (*limit_in)(const fs::path&)) {
  std::optional<T> least;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::vector<std::string> fields = split(line, ':');  // id, controllers, path
    if (fields.size() < 3 || !(fields[1].empty() || std::ranges::count(split(fields[1], ','), controller))) continue;
    // Every ancestor's limit applies too.
    for (fs::path group = fs::path(fields[2]).relative_path();; group = group.parent_path()) {
      const auto limit = limit_in(root / "sys/fs/cgroup" / fields[1] / group);
      if (limit && (!least || *limit < *least)) least = limit;
      if (group.empty()) break;
    }
  }
  return least;
}

}  // namespace

std::vector<Core> usable_cores() {
  hwloc_topology_t topology = nullptr;
  if (hwloc_topology_init(&topology) != 0) throw Error("hwloc cannot describe this machine");
  hwloc_topology_set_cache_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  cpu_set_t allowed;
  const bool loaded = hwloc_topology_load(topology) == 0;
  const bool restricted =
      loaded && hwloc_topology_is_thissystem(topology) && !sched_getaffinity(0, sizeof allowed, &allowed);

  std::vector<Core> cores;
  hwloc_obj_t thread = nullptr;
  while (loaded && (thread = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, thread))) {
    if (restricted && !CPU_ISSET(thread->os_index, &allowed)) continue;
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, thread);
    const int identity = hwloc_bitmap_first((core ? core : thread)->complete_cpuset);
    if (cores.empty() || cores.back().identity != identity) cores.push_back({identity, thread->logical_index});
    cores.back().threads.push_back(thread->os_index);
  }
  hwloc_topology_destroy(topology);
  if (cores.empty()) throw Error("hwloc finds no core that this process may use");
  return cores;
}

std::optional<int> cpu_quota(const fs::path& root) { return least_limit(root, "cpu", quota_in); }

std::optional<std::size_t> memory_quota(const fs::path& root) { return least_limit(root, "memory", memory_in); }

std::string host_name() {
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, HOST_NAME_MAX);
  return name;
}

std::string cpu_model() {
  std::ifstream info("/proc/cpuinfo");
  std::string number;  // virtual machines often give every processor the same name
  for (std::string line; std::getline(info, line);) {
    const std::size_t colon = line.find(": ");
    if (colon == std::string::npos) continue;
    if (line.starts_with("model name")) return line.substr(colon + 2) + number;
    if (line.starts_with("model")) number = " (model " + line.substr(colon + 2) + ")";
  }
  return "unknown processor";
}

std::size_t physical_memory() { return sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE); }

std::size_t allowed_memory() { return std::min(physical_memory(), memory_quota().value_or(SIZE_MAX)); }

}  // namespace yoke::detail
