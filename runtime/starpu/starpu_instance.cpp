#include "yoke/runtime/starpu/starpu_instance.hpp"

#include <algorithm>
#include <cstring>
#include <optional>
#include <thread>

#include <fmt/core.h>
#include <sched.h>
#include <starpu.h>

#include "yoke/runtime/codelet.hpp"
#include "yoke/runtime/cuda/gpus.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/machine.hpp"
#include "yoke/runtime/mpi/machine_share.hpp"
#include "yoke/runtime/mpi/mpi_module.hpp"
#include "yoke/runtime/mpi/ranks.hpp"
#include "yoke/runtime/starpu/bus_files.hpp"
#include "yoke/runtime/starpu/gpu_choice.hpp"
#include "yoke/runtime/starpu/scheduler.hpp"
#include "yoke/runtime/starpu/worker_order.hpp"
#include "yoke/runtime/support/hash.hpp"
#include "yoke/runtime/support/printable.hpp"
#include "yoke/runtime/support/scoped_variables.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

/// Some of StarPU's settings exist only as variables. They are set while it starts and then put back, as is the
/// calling thread's affinity.
class StartingConditions : public ScopedVariables {
 public:
  explicit StartingConditions(const Settings& settings)
      : restores_affinity_(!settings.binds_main_thread && sched_getaffinity(0, sizeof affinity_, &affinity_) == 0) {}
  ~StartingConditions() {
    if (restores_affinity_) sched_setaffinity(0, sizeof affinity_, &affinity_);
  }

 private:
  cpu_set_t affinity_{};
  bool restores_affinity_;
};

/// Keeps the ranks of one machine apart. StarPU's threads inherit this rank's cores from the calling thread.
const MachineShare& take_share_of_machine(const Settings& settings) {
  std::vector<std::string> gpus;
  if constexpr (with_cuda) {
    if (settings.gpus.count != 0 && settings.slowdowns.empty() && settings.gpu_devices.empty()) gpus = gpu_identities();
  }
  const MachineShare& share = share_machine(gpus);
  if (!settings.places_workers) {
    cpu_set_t threads{};
    for (const unsigned thread : share.threads) CPU_SET(thread, &threads);
    sched_setaffinity(0, sizeof threads, &threads);
  }
  return share;
}

/// What StarPU may fill of a GPU. The rest is for kernels, libraries and the GPU's other users.
std::size_t room_on(const Gpu& gpu, const Settings& settings) {
  const std::size_t margin = std::max(gpu.free_bytes / 10, std::min<std::size_t>(gpu.free_bytes / 2, 512 << 20));
  const auto limit = settings.gpu_memory_limits.find(gpu.device);
  return std::min(gpu.free_bytes - margin, limit == settings.gpu_memory_limits.end() ? SIZE_MAX : limit->second);
}

/// Gives StarPU these GPUs alone, and limits it to their free memory, where it would count on all of it.
void place_gpu_workers(const std::vector<Gpu>& gpus, const Settings& settings, starpu_conf& conf,
                       StartingConditions& conditions) {
  conf.ncuda = static_cast<int>(gpus.size());
  std::string devices;
  bool is_memory_small = !settings.gpu_memory_limits.empty();
  for (const Gpu& gpu : gpus) {
    devices += fmt::format("{} ", gpu.device);
    const std::size_t room = room_on(gpu, settings);
    conditions.set(fmt::format("STARPU_LIMIT_CUDA_{}_MEM", gpu.device).c_str(), std::to_string(room >> 20));
    is_memory_small |= room < 4UL << 30;
  }
  conditions.unset("STARPU_LIMIT_CUDA_MEM");
  conditions.set("STARPU_WORKERS_CUDAID", gpus.empty() ? "0" : devices);  // it wins over starpu_conf's list
  // Its chunks of 32 MB are never evicted whole, and would leave a small memory no room for large tensors.
  if (is_memory_small) conditions.set_default("STARPU_SUBALLOCATOR", "0");
}

/// A machine in which each worker has its own memory node and its own performance models.
void emulate(const Settings& settings, starpu_conf& conf, StartingConditions& conditions) {
  const auto workers = static_cast<int>(settings.slowdowns.size());
  for (const auto& [gpu, bytes] : settings.gpu_memory_limits)
    conditions.set(fmt::format("STARPU_LIMIT_CPU_NUMA_{}_MEM", gpu + 1).c_str(), std::to_string(bytes >> 20));
  conditions.set("HWLOC_SYNTHETIC", fmt::format("pack:{} [numa(memory={})] core:1 pu:1", workers, physical_memory()));
  conditions.set("STARPU_USE_NUMA", "1");
  conditions.set("STARPU_PERF_MODEL_HOMOGENEOUS_CPU", "0");
  conditions.set("STARPU_WORKERS_GETBIND", "0");
  conf.ncpus = workers;
}

/// Leaves room for the GPUs' streams among StarPU's workers, since it aborts if there are too many.
int most_cpu_workers(const Settings& settings, const starpu_conf& conf) {
  const int streams = conf.ncuda * settings.streams_per_gpu;
  if (streams + std::max(conf.ncpus, 0) > STARPU_NMAXWORKERS) {
    throw InputError(fmt::format("this StarPU has room for {} workers; lower STARPU_NCPU or STARPU_NWORKER_PER_CUDA",
                                 STARPU_NMAXWORKERS));
  }
  return std::min(STARPU_MAXCPUS, STARPU_NMAXWORKERS - streams);
}

/// Chooses the cores, since StarPU sees neither a CPU quota nor an affinity mask with gaps.
/// Returns whether there is a core for each worker, and each may use any of them.
bool place_cpu_workers(const Settings& settings, int neighbours, starpu_conf& conf, StartingConditions& conditions) {
  conf.ncpus = settings.cpu_workers.count.value_or(-1);
  const int most = most_cpu_workers(settings, conf);
  if (settings.places_workers) return false;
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
  return conf.ncpus + conf.ncuda <= allowed && !settings.binds_workers;
}

[[noreturn]] void refuse_no_workers(const Settings& settings, std::string_view why_no_gpu) {
  throw InputError(fmt::format(
      "there is no worker to run on: {} leaves no CPU worker, and {}",
      settings.cpu_workers.count == 0 ? settings.cpu_workers.name + "=0" : "STARPU_RESERVE_NCPU", why_no_gpu));
}

}  // namespace

StarpuInstance::StarpuInstance(const Settings& settings) : is_under_heteroprio_(settings.scheduler == "heteroprio") {
  if (starpu_is_initialized()) throw Error("StarPU is already running in this process; let yoke::Runtime start it");
  starpu_conf conf;
  starpu_conf_init(&conf);
  const auto added = find_scheduler(settings.scheduler);
  conf.sched_policy = added ? added->hooks : overlapping_version_of(settings.scheduler);
  conf.precedence_over_environment_variables = 1;  // starpu_conf_init has read them
  conf.catch_signals = 0;
  conf.calibrate = 0;
  conf.nopencl = conf.nhip = 0;

  StartingConditions conditions(settings);
  const MachineShare* share = rank_count() > 1 ? &take_share_of_machine(settings) : nullptr;
  const bool has_one_core = share && usable_cores().size() == 1;
  const GpuChoice gpus = choose_gpus(settings, share ? &share->gpus : nullptr);
  why_no_gpu_ = gpus.why_none;
  place_gpu_workers(gpus.usable, settings, conf, conditions);
  if (!settings.slowdowns.empty()) {
    emulate(settings, conf, conditions);
  } else {
    suits_a_team_ = place_cpu_workers(settings, share ? share->neighbours : 1, conf, conditions);
    if (conf.ncpus == 0 && conf.ncuda == 0) refuse_no_workers(settings, why_no_gpu_);
  }
  for (const std::string& warning : gpus.warnings) warn_once(warning);

  const BusFiles bus_files(Cache(settings.cache), hash_of(cpu_model(), gpus.fingerprint(), settings.slowdowns.size()));
  conditions.set("STARPU_PERF_MODEL_DIR", bus_files.folder());
  conditions.set("STARPU_SCHED", conf.sched_policy ? "" : settings.scheduler);  // it wins over starpu_conf
  conditions.set("STARPU_HOSTNAME", BusFiles::host_name);
  conditions.unset("STARPU_MPI_HOSTNAMES");      // which would win over that name
  conditions.set_default("STARPU_SILENT", "1");  // it announces routine work, such as timing the bus, as warnings
  conditions.set_default("STARPU_MINIMUM_CLEAN_BUFFERS", "0");  // plans say what to copy back, and when
  const int status = starpu_init(&conf);
  if (status == -ENODEV) refuse_no_workers(settings, why_no_gpu_);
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
  ScopedVariables variables;
  // It would save its statistics in the private folder, which is gone, and warn.
  if (is_under_heteroprio_ && !environment("STARPU_HETEROPRIO_DATA_DIR"))
    variables.set_default("STARPU_HETEROPRIO_DATA_FILE", "/dev/null");
  starpu_shutdown();
}

}  // namespace yoke::detail
