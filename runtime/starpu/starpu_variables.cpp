#include "yoke/runtime/starpu/starpu_variables.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <starpu_config.h>
#include <unistd.h>

#include "yoke/runtime/error.hpp"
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
constexpr std::string_view texts[] = {"MPI_COMM", "MPI_HOSTNAMES", "MPI_LB", "MPI_NMAD_IDLE_HOOKS",
                                      "MPI_NMAD_PROG_HOOKS"};

/// The variables that Yoke cannot work under, unless they have the value that turns them off.
constexpr struct {
  std::string_view name, reason;
  std::optional<std::string_view> off;
} refused[] = {
    {"DISABLE_KERNELS", "StarPU would skip every computation", "0"},
    {"CUDA_THREAD_PER_WORKER",
     "StarPU may wait for the whole GPU, which CUDA forbids while another thread captures a graph", "0"},
#ifndef STARPU_USE_FXT
    {"FXT_TRACE", "this StarPU was built without FxT", "0"},
#endif
    {"MPI_FAKE_RANK", "ranks would exchange no gradients"},
    {"MPI_FAKE_SIZE", "ranks would exchange no gradients"},
};

void check_variable(std::string_view name, std::string_view value) {
  for (const auto& [refused_name, reason, off] : refused) {
    if (name == refused_name && value != off)
      throw InputError(fmt::format("STARPU_{} must be {}: {}", name, off.value_or("unset"), reason));
  }
  if (std::ranges::count(texts, name)) return;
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

}  // namespace

void check_starpu_variables() {
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view text = *entry, prefix = "STARPU_";
    const std::size_t equals = text.find('=');
    if (!text.starts_with(prefix) || equals == std::string_view::npos) continue;
    check_variable(text.substr(prefix.size(), equals - prefix.size()), text.substr(equals + 1));
  }
}

}  // namespace yoke::detail
