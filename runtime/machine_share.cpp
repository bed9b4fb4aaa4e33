#include "yoke/runtime/machine_share.hpp"

#include <algorithm>
#include <climits>
#include <map>

#include <fmt/core.h>
#include <hwloc.h>
#include <sched.h>
#include <unistd.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/ranks.hpp"
#include "yoke/runtime/text.hpp"

namespace yoke::detail {
namespace {

struct Core {
  std::string name;               ///< the same for every process that may use it
  std::vector<unsigned> threads;  ///< those that the calling thread may run on
};

/// Neighbouring cores follow each other.
std::vector<Core> allowed_cores() {
  hwloc_topology_t topology = nullptr;
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0 || hwloc_topology_init(&topology) != 0)
    throw Error("hwloc cannot describe this machine");
  const bool loaded = hwloc_topology_load(topology) == 0;
  const std::string host = host_name();
  std::vector<Core> cores;
  for (hwloc_obj_t thread = nullptr; loaded && (thread = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, thread));) {
    if (!CPU_ISSET(thread->os_index, &allowed)) continue;
    hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, thread);
    const std::string name = fmt::format("{} {}", host, hwloc_bitmap_first((core ? core : thread)->complete_cpuset));
    if (cores.empty() || cores.back().name != name) cores.push_back({name});
    cores.back().threads.push_back(thread->os_index);
  }
  hwloc_topology_destroy(topology);
  if (cores.empty()) throw Error("hwloc finds no core that this process may use");
  return cores;
}

Portion claim(const std::vector<std::string>& things) {
  std::vector<std::vector<std::string>> claims;
  for (const std::string& list : gather("starting its Runtime", [&] { return join(things, "\n"); }))
    claims.push_back(list.empty() ? std::vector<std::string>() : split(list, '\n'));
  return portion_of(rank(), claims);
}

}  // namespace

std::string host_name() {
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, HOST_NAME_MAX);
  return name;
}

Portion portion_of(int rank, const std::vector<std::vector<std::string>>& claims) {
  const std::vector<std::string>& wanted = claims[rank];
  if (wanted.empty()) return {};
  std::map<std::string, std::vector<int>> claimants;
  for (int claimant = 0; claimant < std::ssize(claims); ++claimant) {
    for (const std::string& thing : claims[claimant]) claimants[thing].push_back(claimant);
  }

  Portion portion;
  for (int position = 0; position < std::ssize(wanted); ++position) {
    const std::vector<int>& rivals = claimants[wanted[position]];
    std::vector<std::string> contested = claims[rivals[0]];  // whose order all of them follow
    std::erase_if(contested, [&](const std::string& thing) { return claimants[thing] != rivals; });
    const auto thing = std::ranges::find(contested, wanted[position]) - contested.begin();
    const auto place = std::ranges::find(rivals, rank) - rivals.begin();
    const auto things = std::ssize(contested), owners = std::min(std::ssize(rivals), things);
    if (thing * owners / things == place) portion.own.push_back(position);
    if (thing == place % things) portion.fallback = position;
    portion.contenders = std::max(portion.contenders, static_cast<int>(rivals.size()));
  }
  return portion;
}

const MachineShare& share_machine(const std::vector<std::string>& gpus) {
  static const MachineShare agreed = [&] {
    const std::vector<Core> cores = allowed_cores();
    std::vector<std::string> names(cores.size());
    std::ranges::transform(cores, names.begin(), &Core::name);
    const Portion portion = claim(names);
    MachineShare share{.neighbours = portion.contenders, .gpus = claim(gpus)};
    for (const int core : portion.own.empty() ? std::vector{portion.fallback} : portion.own)
      share.threads.insert(share.threads.end(), cores[core].threads.begin(), cores[core].threads.end());
    return share;
  }();
  return agreed;
}

}  // namespace yoke::detail
