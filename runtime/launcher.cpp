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

int number_in(const char* variable) {
  return detail::parse_number<int>(detail::environment(variable).value_or("")).value_or(-1);
}

const Launch& launch() {
  static const Launch found = []() -> Launch {
    if (number_in("YOKE_RANKS") == 1) return {};
    for (const auto& [rank, count] : variables) {
      if (number_in(rank) >= 0 && number_in(rank) < number_in(count)) return {number_in(rank), number_in(count)};
    }
    return {};
  }();
  return found;
}

}  // namespace

int rank_count() { return launch().count; }

int rank() { return launch().rank; }

}  // namespace yoke
