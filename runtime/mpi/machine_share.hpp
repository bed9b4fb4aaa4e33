#pragma once

#include <string>
#include <vector>

namespace yoke::detail {

/// One rank's part of the cores or the GPUs that it may use, as positions in its own list of them.
struct Portion {
  std::vector<int> own;  ///< no other rank has these
  int fallback = 0;      ///< the one to share, if it has none of its own and cannot do without
  int contenders = 1;    ///< the ranks that may use the same, itself included
};

/// What this rank may use of its machine.
struct MachineShare {
  std::vector<unsigned> threads;  ///< the hardware threads of its cores, by the system's numbers
  int neighbours;                 ///< the ranks that might have used those cores, itself included
  Portion gpus;
};

/// Agrees with the other ranks, once in a process. `gpus` are the identities of those that this rank would use.
const MachineShare& share_machine(const std::vector<std::string>& gpus);

}  // namespace yoke::detail
