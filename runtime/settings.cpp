#include "yoke/runtime/settings.hpp"

#include <algorithm>
#include <sstream>

#include <fmt/format.h>
#include <starpu_config.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/starpu/scheduler.hpp"
#include "yoke/runtime/starpu/starpu_variables.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

bool is_any_set(std::initializer_list<const char*> variables) {
  return std::ranges::any_of(variables, [](const char* variable) { return environment(variable).has_value(); });
}

WorkerRequest request_of(std::optional<int> option, std::string_view name, int most,
                         std::initializer_list<const char*> variables) {
  if (option) {
    if (*option < 0 || *option > most) throw InputError(fmt::format("{}={} is not from 0 to {}", name, *option, most));
    return {option, std::string(name)};
  }
  for (const char* variable : variables) {
    if (const auto count = number_in(variable)) return {count, variable};
  }
  return {};
}

std::vector<double> slowdowns_of(const std::optional<std::vector<double>>& option) {
  const std::string text = option ? fmt::to_string(fmt::join(*option, ",")) : environment("YOKE_EMULATE").value_or("");
  if (text.empty()) return {};
  const std::string origin = (option ? "RuntimeOptions::emulate=" : "YOKE_EMULATE=") + text;
  std::vector<double> slowdowns;
  for (const std::string& part : split(text, ',')) {
    const auto factor = parse_number<double>(part);
    if (!factor || !(*factor >= 1 && *factor <= 1000))
      throw InputError(fmt::format("{}: '{}' is not a slow-down factor from 1 to 1000", origin, part));
    slowdowns.push_back(*factor);
  }
  if (slowdowns.size() > STARPU_MAXNUMANODES) {
    throw InputError(fmt::format("{} asks for {} workers, but this StarPU has room for {} memory nodes", origin,
                                 slowdowns.size(), STARPU_MAXNUMANODES));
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

bool stats_from_environment() {
  const std::string stats = environment("YOKE_STATS").value_or("0");
  if (stats != "0" && stats != "1") throw InputError(fmt::format("YOKE_STATS={} is neither 0 nor 1", stats));
  return stats == "1";
}

std::optional<int> multiprocessors_from_environment() {
  const std::optional<std::string> text = environment("YOKE_GPU_SMS");
  if (text && number_in("YOKE_GPU_SMS") < 1)
    throw InputError(fmt::format("YOKE_GPU_SMS={} is not a positive whole number", *text));
  return number_in("YOKE_GPU_SMS");
}

std::vector<int> gpu_devices_from_environment() {
  const std::string text = environment("STARPU_WORKERS_CUDAID").value_or("");
  std::istringstream words(text);
  std::vector<int> devices;
  for (std::string word; words >> word;) {
    const int device = parse_number<int>(word).value_or(-1);
    if (device < 0)
      throw InputError(fmt::format("STARPU_WORKERS_CUDAID={} is not a list of GPUs' numbers, such as '0 2'", text));
    if (!std::ranges::count(devices, device)) devices.push_back(device);
  }
  return devices;
}

std::map<int, std::size_t> gpu_memory_limits_from_environment() {
  const std::optional<int> for_all = number_in("STARPU_LIMIT_CUDA_MEM");
  std::map<int, std::size_t> limits;
  for (int device = 0; device < std::max(STARPU_MAXCUDADEVS, STARPU_MAXNUMANODES); ++device) {
    const auto mebibytes = for_all ? for_all : number_in(fmt::format("STARPU_LIMIT_CUDA_{}_MEM", device).c_str());
    if (mebibytes) limits[device] = static_cast<std::size_t>(*mebibytes) << 20;
  }
  return limits;
}

}  // namespace

Settings::Settings(const RuntimeOptions& options) {
  check_starpu_variables();
  if (const std::string ranks = environment("YOKE_RANKS").value_or("auto"); ranks != "auto" && ranks != "1")
    throw InputError(fmt::format("YOKE_RANKS={} is neither auto nor 1; mpirun -n N starts several ranks", ranks));

  cpu_workers =
      request_of(options.cpu_workers, "RuntimeOptions::cpu_workers", STARPU_MAXCPUS, {"STARPU_NCPU", "STARPU_NCPUS"});
  gpus = request_of(options.gpus, "RuntimeOptions::gpus", STARPU_NMAXWORKERS, {"STARPU_NCUDA"});
  gpu_multiprocessors = multiprocessors_from_environment();
  scheduler = options.scheduler.value_or(environment("STARPU_SCHED").value_or("dmda"));
  check_scheduler(scheduler);
  slowdowns = slowdowns_of(options.emulate);
  cache = options.cache.value_or(cache_from_environment());
  trace = options.trace.value_or(environment("YOKE_TRACE").value_or(""));
  print_stats = options.print_stats ? *options.print_stats : stats_from_environment();
  recalibrate = options.recalibrate.value_or(environment("STARPU_CALIBRATE") == "2");

  gpu_devices = gpu_devices_from_environment();
  streams_per_gpu = number_in("STARPU_NWORKER_PER_CUDA").value_or(1);
  places_workers = is_any_set({"STARPU_WORKERS_CPUID", "STARPU_WORKERS_COREID", "STARPU_NTHREADS_PER_CORE",
                               "STARPU_MAIN_THREAD_BIND", "STARPU_WORKERS_GETBIND", "STARPU_HWLOC_INPUT"});
  binds_workers = number_in("STARPU_WORKERS_NOBIND") == 0;
  binds_main_thread = is_any_set({"STARPU_MAIN_THREAD_BIND"});
  gpu_memory_limits = gpu_memory_limits_from_environment();
  swaps_to_disk = is_any_set({"STARPU_DISK_SWAP"});
}

void Settings::require_same(const RuntimeOptions& options) const {
  const auto require = [](std::string_view name, const auto& option, const auto& running) {
    if (option && option != running) {
      throw InputError(fmt::format(
          "RuntimeOptions::{} differs from what StarPU is running with; give options to the first Runtime", name));
    }
  };
  require("cpu_workers", options.cpu_workers, cpu_workers.count);
  require("gpus", options.gpus, gpus.count);
  require("scheduler", options.scheduler, scheduler);
  require("emulate", options.emulate, slowdowns);
  require("cache", options.cache, cache.string());
  require("trace", options.trace, trace);
  require("print_stats", options.print_stats, print_stats);
  require("recalibrate", options.recalibrate, recalibrate);
}

}  // namespace yoke::detail
