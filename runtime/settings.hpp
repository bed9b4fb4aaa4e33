#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "yoke/runtime/runtime_options.hpp"

namespace yoke::detail {

/// A number of workers that the user may have asked for.
struct WorkerRequest {
  std::optional<int> count;
  std::string name;  ///< of the variable or the option that they used
};

/// How StarPU starts: a program's options, completed from the environment and checked.
struct Settings {
  /// Throws InputError for every value that StarPU would abort on or silently replace, or that would change a result.
  explicit Settings(const RuntimeOptions& options);

  /// Throws InputError if `options` ask for anything else.
  void require_same(const RuntimeOptions& options) const;

  WorkerRequest cpu_workers, gpus;
  std::optional<int> gpu_multiprocessors;  ///< YOKE_GPU_SMS
  std::string scheduler;
  std::vector<double> slowdowns;  ///< one for each emulated worker
  std::filesystem::path cache;
  std::string trace;
  bool print_stats = false;
  bool recalibrate = false;  ///< forget the stored performance models

  // What StarPU's own variables decide, as far as Yoke must know.
  std::vector<int> gpu_devices;                  ///< STARPU_WORKERS_CUDAID
  std::map<int, std::size_t> gpu_memory_limits;  ///< in bytes, by device or by emulated worker after the first
  int streams_per_gpu = 1;
  bool places_workers = false, binds_workers = false, binds_main_thread = false;
  bool swaps_to_disk = false;
};

}  // namespace yoke::detail
