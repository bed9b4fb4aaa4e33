#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace yoke::detail {

/// The environment variables that decide how StarPU starts.
struct Settings {
  std::string scheduler;
  std::vector<double> slowdowns;  ///< YOKE_EMULATE: one per emulated worker
  std::filesystem::path cache;
  bool print_stats = false;
  bool recalibrate = false;  ///< STARPU_CALIBRATE=2: forget the stored performance models

  /// Throws InputError for every value that StarPU would abort on or silently replace.
  static Settings from_environment();
};

}  // namespace yoke::detail
