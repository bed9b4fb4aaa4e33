#include "yoke/runtime/mpi/machine_share.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "yoke/runtime/machine.hpp"
#include "yoke/runtime/mpi/ranks.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

/// Gives each thing that ranks claim to one of them. Things with the same claimants are cut into even, consecutive
/// blocks, which keeps a rank's cores near each other; if they are too few, the first ranks get them.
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

Portion claim(const std::vector<std::string>& things) {
  std::vector<std::vector<std::string>> claims;
  for (const std::string& list : gather("starting its Runtime", [&] { return join(things, "\n"); }))
    claims.push_back(list.empty() ? std::vector<std::string>() : split(list, '\n'));
  return portion_of(rank(), claims);
}

}  // namespace

const MachineShare& share_machine(const std::vector<std::string>& gpus) {
  static const MachineShare agreed = [&] {
    const std::vector<Core> cores = usable_cores();
    std::vector<std::string> names(cores.size());
    std::ranges::transform(cores, names.begin(), [host = host_name()](const Core& core) {
      return fmt::format("{} {}", host, core.identity);
    });
    const Portion portion = claim(names);
    MachineShare share{.neighbours = portion.contenders, .gpus = claim(gpus)};
    for (const int core : portion.own.empty() ? std::vector{portion.fallback} : portion.own)
      share.threads.insert(share.threads.end(), cores[core].threads.begin(), cores[core].threads.end());
    return share;
  }();
  return agreed;
}

}  // namespace yoke::detail
