#include "yoke/runtime/launcher.hpp"

#include <utility>

#include "yoke/runtime/support/text.hpp"

namespace yoke {
namespace {

struct Launch {
  int rank = 0, count = 1;
};

/// Those of Open MPI; of MPICH, Intel MPI and `srun --mpi=pmi2`; and of `srun --mpi=pmix`.
constexpr std::pair<const char*, const char*> variables[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"}, {"PMI_RANK", "PMI_SIZE"}, {"PMIX_RANK", "SLURM_STEP_NUM_TASKS"}};

const Launch& launch() {
  static const Launch found = []() -> Launch {
    if (detail::number_in("YOKE_RANKS") == 1) return {};
    for (const auto& [rank_variable, count_variable] : variables) {
      const std::optional<int> rank = detail::number_in(rank_variable), count = detail::number_in(count_variable);
      if (rank && count && *rank >= 0 && *rank < *count) return {*rank, *count};
    }
    return {};
  }();
  return found;
}

}  // namespace

int rank_count() { return launch().count; }

int rank() { return launch().rank; }

}  // namespace yoke
