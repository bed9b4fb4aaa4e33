#include "yoke/runtime/settings.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <starpu.h>
#include <unistd.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/starpu/scheduler.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

constexpr int any = 1 << 30;

/// StarPU's whole-number variables, without "STARPU_". A name that ends in '*' is a prefix.
constexpr struct {
  std::string_view name;
  int least = 0, most = any;
} whole_numbers[] = {
    {"NCPU", 0, STARPU_MAXCPUS},
    {"NCPUS", 0, STARPU_MAXCPUS},
    {"NWORKER_PER_CUDA", 1, 32},
    {"NTHREADS_PER_CORE", 1},
    {"CUDA_PIPELINE", 0, 4},
    {"CALIBRATE_MINIMUM", 1},
    {"NCUDA"},
    {"NOPENCL"},
    {"NHIP"},
    {"NMAX_FPGA"},
    {"NMPI*"},
    {"NTCPIP*"},
    {"NTASKS_THRESHOLD"},
    {"RESERVE_NCPU"},
    {"BACKOFF_*"},
    {"BUS_CALIBRATE"},
    {"BUS_STATS"},
    {"CALIBRATE"},
    {"CATCH_SIGNALS"},
    {"CHECK_ENTIRE_PLATFORM"},
    {"CODELET_PROFILING"},
    {"CUDA_ONLY_*"},
    {"CUDA_THREAD_PER_*"},
    {"DATA_LOCALITY_ENFORCE"},
    {"DISABLE_*"},
    {"DISK_SWAP_SIZE"},
    {"DISPLAY_BINDINGS"},
    {"ENABLE_*"},
    {"ENERGY_PROFILING"},
    {"EXPECTED_TRANSFER_TIME_WRITEBACK"},
    {"FXT_TRACE"},
    {"GENERATE_TRACE"},
    {"GLOBAL_ARBITER"},
    {"HISTORY_MAX_ERROR"},
    {"LIMIT_*"},
    {"MAIN_THREAD_*"},
    {"MAX_MEMORY_USE"},
    {"MAX_PRIO"},
    {"MIN_PRIO"},
    {"MAX_WORKERSIZE"},
    {"MIN_WORKERSIZE"},
    {"MEMORY_STATS"},
    {"MINIMUM_*"},
    {"MPI_*"},
    {"TARGET_*"},
    {"PCI_FLAT"},
    {"PERF_MODEL_HOMOGENEOUS_*"},
    {"PREFETCH"},
    {"PROFILING"},
    {"SCHED_READY"},
    {"SCHED_SORTED_*"},
    {"SILENT"},
    {"SINGLE_COMBINED_WORKER"},
    {"STATS"},
    {"SUBALLOCATOR"},
    {"TASK_BREAK_ON_*"},
    {"TASK_PROGRESS"},
    {"TRACE_BUFFER_SIZE"},
    {"USE_NUMA"},
    {"WATCHDOG_*"},
    {"WORKERS_GETBIND"},
    {"WORKERS_NOBIND"},
    {"WORKER_STATS"},
    {"WORKER_TREE"},
};
constexpr std::string_view real_numbers[] = {"SCHED_ALPHA", "SCHED_BETA", "SCHED_GAMMA", "IDLE_POWER",
                                             "EXP_LEN_THRESHOLD"};

void check_starpu_variable(std::string_view name, std::string_view value) {
  for (const auto& [pattern, least, most] : whole_numbers) {
    if (pattern.ends_with('*') ? !name.starts_with(pattern.substr(0, pattern.size() - 1)) : name != pattern) continue;
    const auto number = parse_number<long>(value);
    if (number && *number >= least && (most == any || *number <= most)) return;
    throw InputError(
        fmt::format("STARPU_{}={} is not a whole number {}", name, value,
                    most == any ? fmt::format("of {} or more", least) : fmt::format("from {} to {}", least, most)));
  }
  if (std::ranges::count(real_numbers, name) && !parse_number<double>(value)) {
    throw InputError(fmt::format("STARPU_{}={} is not a number", name, value));
  }
}

void check_starpu_variables() {
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view text = *entry, prefix = "STARPU_";
    const std::size_t equals = text.find('=');
    if (!text.starts_with(prefix) || equals == std::string_view::npos) continue;
    check_starpu_variable(text.substr(prefix.size(), equals - prefix.size()), text.substr(equals + 1));
  }
}

std::string scheduler_from_environment() {
  std::string name = environment("STARPU_SCHED").value_or("dmda");
  check_scheduler(name);
  return name;
}

std::vector<double> slowdowns_from_environment() {
  const auto text = environment("YOKE_EMULATE");
  if (!text) return {};
  std::vector<double> slowdowns;
  for (const std::string& part : split(*text, ',')) {
    const auto factor = parse_number<double>(part);
    if (!factor || !(*factor >= 1 && *factor <= 1000)) {
      throw InputError(fmt::format("YOKE_EMULATE={}: '{}' is not a slow-down factor from 1 to 1000", *text, part));
    }
    slowdowns.push_back(*factor);
  }
  if (slowdowns.size() > STARPU_MAXNUMANODES) {
    throw InputError(fmt::format("YOKE_EMULATE={} asks for {} workers, but this StarPU has room for {} memory nodes",
                                 *text, slowdowns.size(), STARPU_MAXNUMANODES));
  }
  return slowdowns;
}

std::filesystem::path cache_from_environment() {
  if (const auto folder = environment("YOKE_CACHE")) return *folder;
  for (const char* variable : {"STARPU_PERF_MODEL_DIR", "XDG_CACHE_HOME"}) {
    if (const auto folder = environment(variable)) return std::filesystem::path(*folder) / "yoke";
  }
  const auto home = environment("HOME");
  return home ? std::filesystem::path(*home) / ".cache/yoke" : std::filesystem::path();
}

}  // namespace

Settings Settings::from_environment() {
  check_starpu_variables();
  if (environment("STARPU_CUDA_THREAD_PER_WORKER").value_or("0") != "0") {
    throw InputError(
        "STARPU_CUDA_THREAD_PER_WORKER must be 0: StarPU may wait for the whole GPU, which CUDA forbids while "
        "another thread captures a graph");
  }
  if (const std::string ranks = environment("YOKE_RANKS").value_or("auto"); ranks != "auto" && ranks != "1")
    throw InputError(fmt::format("YOKE_RANKS={} is neither auto nor 1; mpirun -n N starts several ranks", ranks));
  const std::string stats = environment("YOKE_STATS").value_or("0");
  if (stats != "0" && stats != "1") throw InputError(fmt::format("YOKE_STATS={} is neither 0 nor 1", stats));
  return {.scheduler = scheduler_from_environment(),
          .slowdowns = slowdowns_from_environment(),
          .cache = cache_from_environment(),
          .print_stats = stats == "1",
          .recalibrate = environment("STARPU_CALIBRATE") == "2"};
}

}  // namespace yoke::detail
