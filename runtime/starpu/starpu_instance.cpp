#include "yoke/runtime/starpu/starpu_instance.hpp"

#include <algorithm>
#include <cstring>
#include <optional>
#include <thread>

#include <fmt/core.h>
#include <sched.h>
#include <starpu.h>

#include "yoke/runtime/cuda/cuda_worker.hpp"
#include "yoke/runtime/cuda/gpus.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/machine.hpp"
#include "yoke/runtime/mpi/machine_share.hpp"
#include "yoke/runtime/mpi/mpi_module.hpp"
#include "yoke/runtime/mpi/ranks.hpp"
#include "yoke/runtime/starpu/bus_files.hpp"
#include "yoke/runtime/starpu/scheduler.hpp"
#include "yoke/runtime/support/scoped_variables.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

/// Some of StarPU's settings exist only as variables. They are set while it starts and then put back, as is the
/// calling thread's affinity.
class StartingConditions : public ScopedVariables {
 public:
  StartingConditions() { has_affinity_ = sched_getaffinity(0, sizeof affinity_, &affinity_) == 0; }
  ~StartingConditions() {
    if (has_affinity_ && !environment("STARPU_MAIN_THREAD_BIND")) sched_setaffinity(0, sizeof affinity_, &affinity_);
  }

 private:
  cpu_set_t affinity_{};
  bool has_affinity_;
};

bool user_places_workers() {
  constexpr const char* variables[] = {"STARPU_WORKERS_CPUID",    "STARPU_WORKERS_COREID",  "STARPU_NTHREADS_PER_CORE",
                                       "STARPU_MAIN_THREAD_BIND", "STARPU_WORKERS_GETBIND", "STARPU_HWLOC_INPUT"};
  return std::ranges::any_of(variables, [](const char* variable) { return environment(variable).has_value(); });
}

/// Keeps the ranks of one machine apart: StarPU gets this rank's GPUs, and its threads inherit this rank's cores.
/// Returns the number of ranks that those cores were split between.
int take_share_of_machine(starpu_conf& conf, bool wants_gpus) {
  std::vector<std::string> gpus;
  if constexpr (with_cuda) {
    if (wants_gpus && !environment("STARPU_WORKERS_CUDAID")) gpus = gpu_identities();
  }
  const MachineShare& share = share_machine(gpus);
  if (!gpus.empty()) {
    const bool insists = conf.ncuda > 0 || conf.ncpus == 0;
    const std::vector<int> own = share.gpus.own.empty() && insists ? std::vector{share.gpus.fallback} : share.gpus.own;
    const int count = std::min(static_cast<int>(own.size()), STARPU_MAXCUDADEVS);
    conf.ncuda = conf.ncuda < 0 ? count : std::min(conf.ncuda, count);
    conf.use_explicit_workers_cuda_gpuid = count > 0;
    for (int i = 0; count > 0 && i < STARPU_NMAXWORKERS; ++i) conf.workers_cuda_gpuid[i] = own[i % count];
  }
  if (!user_places_workers()) {
    cpu_set_t threads{};
    for (const unsigned thread : share.threads) CPU_SET(thread, &threads);
    sched_setaffinity(0, sizeof threads, &threads);
  }
  return share.neighbours;
}

bool limits_gpu_memory() {
  bool limits = environment("STARPU_LIMIT_CUDA_MEM").has_value();
  for (int device = 0; device < STARPU_MAXCUDADEVS; ++device)
    limits |= environment(fmt::format("STARPU_LIMIT_CUDA_{}_MEM", device).c_str()).has_value();
  return limits;
}

/// A machine in which each worker has its own memory node and its own performance models.
void emulate(int workers, starpu_conf& conf, StartingConditions& conditions) {
  conditions.set("HWLOC_SYNTHETIC", fmt::format("pack:{} [numa(memory={})] core:1 pu:1", workers, physical_memory()));
  conditions.set("STARPU_USE_NUMA", "1");
  conditions.set("STARPU_PERF_MODEL_HOMOGENEOUS_CPU", "0");
  conditions.set("STARPU_WORKERS_GETBIND", "0");
  conf.ncpus = workers;
  conf.ncuda = 0;
}

/// Leaves room for the GPUs' streams among StarPU's workers, since it aborts if there are too many.
int most_cpu_workers(const starpu_conf& conf) {
  const int streams = conf.ncuda * parse_number<int>(environment("STARPU_NWORKER_PER_CUDA").value_or("")).value_or(1);
  if (streams + std::max(conf.ncpus, 0) > STARPU_NMAXWORKERS) {
    throw InputError(fmt::format("this StarPU has room for {} workers; lower STARPU_NCPU or STARPU_NWORKER_PER_CUDA",
                                 STARPU_NMAXWORKERS));
  }
  return std::min(STARPU_MAXCPUS, STARPU_NMAXWORKERS - streams);
}

/// Chooses the cores, since StarPU sees neither a CPU quota nor an affinity mask with gaps.
/// Returns whether there is a core for each worker, and each may use any of them.
bool place_workers(starpu_conf& conf, StartingConditions& conditions, int neighbours) {
  const int most = most_cpu_workers(conf);
  if (user_places_workers()) return false;
  const std::vector<Core> cores = usable_cores();
  const std::optional<int> quota = cpu_quota();
  const int count = static_cast<int>(cores.size()), allowed = quota ? std::clamp(*quota / neighbours, 1, count) : count;
  if (conf.ncpus < 0) conf.ncpus = std::clamp(allowed - conf.ncuda - std::max(conf.reserve_ncpus, 0), 0, most);
  conf.reserve_ncpus = 0;
  conf.use_explicit_workers_bindid = 1;
  for (int worker = 0; worker < STARPU_NMAXWORKERS; ++worker)
    conf.workers_bindid[worker] = cores[worker % count].binding;
  conditions.set("STARPU_WORKERS_GETBIND", "0");
  // Bound, every process would crowd onto the same cores, and so would the threads that OpenMP starts for a team.
  conditions.set_default("STARPU_WORKERS_NOBIND", "1");
  return conf.ncpus + conf.ncuda <= allowed && environment("STARPU_WORKERS_NOBIND") != "0";
}

[[noreturn]] void refuse_no_workers(const Gpus& gpus) {
  throw InputError(fmt::format("there is no worker to run on: {} leaves no CPU worker, and {}",
                               environment("STARPU_RESERVE_NCPU") ? "STARPU_RESERVE_NCPU" : "STARPU_NCPU=0",
                               gpus.count == 0 ? gpus.why_none : "STARPU_NCUDA=0 leaves no GPU"));
}

}  // namespace

StarpuInstance::StarpuInstance(const Settings& settings) {
  if (starpu_is_initialized()) throw Error("StarPU is already running in this process; let yoke::Runtime start it");
  starpu_conf conf;
  starpu_conf_init(&conf);
  const auto added = find_scheduler(settings.scheduler);
  conf.sched_policy = added ? added->hooks : nullptr;
  conf.sched_policy_name = added ? nullptr : settings.scheduler.c_str();
  conf.precedence_over_environment_variables = 1;  // starpu_conf_init has read them
  conf.catch_signals = 0;
  conf.calibrate = 0;
  conf.nopencl = conf.nhip = 0;

  StartingConditions conditions;
  const int neighbours =
      rank_count() > 1 ? take_share_of_machine(conf, conf.ncuda != 0 && settings.slowdowns.empty()) : 1;
  const bool has_one_core = rank_count() > 1 && usable_cores().size() == 1;
  Gpus gpus{.why_none = "this build of Yoke has no CUDA"};
  if (!settings.slowdowns.empty()) {
    emulate(static_cast<int>(settings.slowdowns.size()), conf, conditions);
  } else {
    if (conf.ncuda == 0) {
      gpus.why_none = "STARPU_NCUDA=0 leaves no GPU";
    } else if constexpr (with_cuda) {
      gpus = find_gpus();
    }
    conf.ncuda = std::min({conf.ncuda < 0 ? gpus.count : conf.ncuda, gpus.count, STARPU_MAXCUDADEVS});
    suits_a_team_ = place_workers(conf, conditions, neighbours);
    if (conf.ncpus == 0 && conf.ncuda == 0) refuse_no_workers(gpus);
  }

  const BusFiles bus_files(Cache(settings.cache), hash_of(cpu_model(), gpus.names, settings.slowdowns.size()));
  conditions.set("STARPU_PERF_MODEL_DIR", bus_files.folder());
  if (added) conditions.set("STARPU_SCHED", "");  // or StarPU warns that it has no such policy
  conditions.set("STARPU_HOSTNAME", BusFiles::host_name);
  // Its chunks of 32 MB are never evicted whole, and would leave a small memory no room for large tensors.
  if (limits_gpu_memory()) conditions.set_default("STARPU_SUBALLOCATOR", "0");
  conditions.set_default("STARPU_SILENT", "1");  // it announces routine work, such as timing the bus, as warnings
  const int status = starpu_init(&conf);
  if (status == -ENODEV) refuse_no_workers(gpus);
  if (status != 0) throw Error(fmt::format("StarPU did not start: {}", std::strerror(-status)));
  // StarPU measures only once in a process, and afterwards writes the same figures whatever the machine looks like.
  static bool has_measured = false;
  if (!has_measured) has_measured = bus_files.keep();

  starpu_malloc_set_align(256);
  // StarPU scales a transfer's predicted time by the number of GPUs, which without any would make size irrelevant.
  for (int bus = 0; conf.ncuda == 0 && bus < starpu_bus_get_count(); ++bus) starpu_bus_set_ngpus(bus, 1);
  if (rank_count() > 1) start_mpi(has_one_core && conf.ncuda > 0);
}

void StarpuInstance::start_mpi(bool shares_core_with_gpu) {
  ScopedVariables variables;
  variables.set_default("STARPU_MPI_NOBIND", "1");
  variables.set_default("STARPU_MPI_NDETACHED_SEND", "0");  // a send to one late rank must not hold up the others
  variables.set_default("STARPU_MPI_GPUDIRECT", "0");
  mpi().start_transfers();
  // A CUDA worker never rests, so every message would wait for the end of its time slice.
  if (shares_core_with_gpu) {
    yielding_hook_ = starpu_progression_hook_register(
        [](void*) -> unsigned {
          std::this_thread::yield();
          return 1;
        },
        nullptr);
  }
}

StarpuInstance::~StarpuInstance() {
  if (yielding_hook_ >= 0) starpu_progression_hook_deregister(yielding_hook_);
  if (rank_count() > 1) mpi().stop_transfers();
  starpu_shutdown();
}

}  // namespace yoke::detail
