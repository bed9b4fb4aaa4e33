#pragma once

#include <filesystem>
#include <functional>
#include <vector>

namespace yoke::detail {

/// Adds up hardware counters of energy from when it is made. They count everything that the devices do.
class EnergyMeter {
 public:
  /// The processor packages, through RAPL. Most systems let only root read it.
  static EnergyMeter of_processors(const std::filesystem::path& powercap = "/sys/class/powercap");
  /// Every NVIDIA GPU, through the driver's NVML.
  static EnergyMeter of_gpus(const char* library = "libnvidia-ml.so.1");

  /// The energy so far, or NaN if there is no counter or one failed. Call it at least once a minute, since RAPL's
  /// counters wrap within minutes.
  double joules();

 private:
  struct Counter {
    std::function<double()> read;  ///< in joules, or NaN
    double wraps_at;
    double last = read();
  };

  std::vector<Counter> counters_;
  double total_ = 0;
};

}  // namespace yoke::detail
