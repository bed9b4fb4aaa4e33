#include "yoke/runtime/starpu_instance.hpp"

#include <algorithm>
#include <cstring>

#include <fmt/core.h>
#include <sched.h>
#include <starpu.h>

#include "yoke/runtime/bus_files.hpp"
#include "yoke/runtime/cuda_worker.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/machine.hpp"
#include "yoke/runtime/scheduler.hpp"
#include "yoke/runtime/text.hpp"

namespace yoke::detail {
namespace {

/// Some of StarPU's settings exist only as variables. They are set while it starts and then put back, as is the
/// calling thread's affinity.
class StartingConditions {
 public:
  StartingConditions() { has_affinity_ = sched_getaffinity(0, sizeof affinity_, &affinity_) == 0; }
  StartingConditions(const StartingConditions&) = delete;
  StartingConditions& operator=(const StartingConditions&) = delete;
  ~StartingConditions() {
    for (const auto& [name, value] : saved_) value ? setenv(name, value->c_str(), 1) : unsetenv(name);
    if (has_affinity_ && !environment("STARPU_MAIN_THREAD_BIND")) sched_setaffinity(0, sizeof affinity_, &affinity_);
  }

  void set(const char* name, const std::string& value) {
    saved_.emplace_back(name, environment(name));
    setenv(name, value.c_str(), 1);
  }
  void set_default(const char* name, const std::string& value) {
    if (!environment(name)) set(name, value);
  }

 private:
  std::vector<std::pair<const char*, std::optional<std::string>>> saved_;
  cpu_set_t affinity_{};
  bool has_affinity_;
};

/// A machine in which each worker has its own memory node and its own performance models.
void emulate(int workers, starpu_conf& conf, StartingConditions& conditions) {
  conditions.set("HWLOC_SYNTHETIC", fmt::format("pack:{} [numa(memory={})] core:1 pu:1", workers, physical_memory()));
  conditions.set("STARPU_USE_NUMA", "1");
  conditions.set("STARPU_PERF_MODEL_HOMOGENEOUS_CPU", "0");
  conditions.set("STARPU_WORKERS_GETBIND", "0");
  conf.ncpus = workers;
  conf.ncuda = 0;
}

/// Chooses the cores, since StarPU sees neither a CPU quota nor an affinity mask with gaps.
/// Returns whether there is a core for each worker, and each may use any of them.
bool place_workers(starpu_conf& conf, StartingConditions& conditions) {
  for (const char* variable : {"STARPU_WORKERS_CPUID", "STARPU_WORKERS_COREID", "STARPU_NTHREADS_PER_CORE",
                               "STARPU_MAIN_THREAD_BIND", "STARPU_WORKERS_GETBIND", "STARPU_HWLOC_INPUT"}) {
    if (environment(variable)) return false;  // the user is placing them
  }
  const std::vector<unsigned> cores = usable_cores();
  const int count = static_cast<int>(cores.size()), allowed = std::min(count, cpu_quota().value_or(count));
  if (conf.ncpus < 0)
    conf.ncpus = std::clamp(allowed - conf.ncuda - std::max(conf.reserve_ncpus, 0), 0, STARPU_MAXCPUS);
  conf.reserve_ncpus = 0;
  conf.use_explicit_workers_bindid = 1;
  for (int worker = 0; worker < STARPU_NMAXWORKERS; ++worker) conf.workers_bindid[worker] = cores[worker % count];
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
    suits_a_team_ = place_workers(conf, conditions);
    if (conf.ncpus == 0 && conf.ncuda == 0) refuse_no_workers(gpus);
  }

  const BusFiles bus_files(Cache(settings.cache), hash_of(cpu_model(), gpus.names, settings.slowdowns.size()));
  conditions.set("STARPU_PERF_MODEL_DIR", bus_files.folder());
  if (added) conditions.set("STARPU_SCHED", "");  // or StarPU warns that it has no such policy
  conditions.set("STARPU_HOSTNAME", BusFiles::host_name);
  // Its chunks of 32 MB are never evicted whole, and would leave a small memory no room for large tensors.
  if (environment("STARPU_LIMIT_CUDA_MEM") || environment("STARPU_LIMIT_CUDA_0_MEM"))
    conditions.set_default("STARPU_SUBALLOCATOR", "0");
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
}

StarpuInstance::~StarpuInstance() { starpu_shutdown(); }

}  // namespace yoke::detail
