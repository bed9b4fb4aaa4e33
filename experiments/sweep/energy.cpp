#include "yoke/experiments/sweep/energy.hpp"

#include <cmath>
#include <fstream>
#include <memory>

#include <dlfcn.h>

namespace yoke::detail {
namespace {

namespace fs = std::filesystem;

double joules_in(const fs::path& file) {
  double microjoules = 0;
  return std::ifstream(file) >> microjoules ? microjoules * 1e-6 : NAN;
}

/// Whether a function of NVML exists and succeeds.
template <class... Arguments>
bool call(void* nvml, const char* name, Arguments... arguments) {
  const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(nvml, name));
  return function && function(arguments...) == 0;
}

}  // namespace

EnergyMeter EnergyMeter::of_processors(const fs::path& powercap) {
  EnergyMeter meter;
  std::error_code error;
  for (fs::directory_iterator entry(powercap, error), end; !error && entry != end; entry.increment(error)) {
    const fs::path zone = entry->path();
    std::string name;
    std::ifstream(zone / "name") >> name;
    // The other zones are parts of a package, or, under intel-rapl-mmio, the same package again.
    if (!zone.filename().string().starts_with("intel-rapl:") || !name.starts_with("package")) continue;
    meter.counters_.push_back(
        {[zone] { return joules_in(zone / "energy_uj"); }, joules_in(zone / "max_energy_range_uj")});
  }
  return meter;
}

EnergyMeter EnergyMeter::of_gpus(const char* library) {
  EnergyMeter meter;
  void* const opened = dlopen(library, RTLD_NOW | RTLD_NODELETE);
  if (!opened || !call(opened, "nvmlInit_v2")) return meter;
  const std::shared_ptr<void> nvml(opened, [](void* handle) { call(handle, "nvmlShutdown"); });
  void* gpu = nullptr;
  for (unsigned index = 0; call(opened, "nvmlDeviceGetHandleByIndex_v2", index, &gpu); ++index) {
    const auto read = [nvml, gpu] {
      unsigned long long millijoules = 0;
      return call(nvml.get(), "nvmlDeviceGetTotalEnergyConsumption", gpu, &millijoules) ? millijoules * 1e-3 : NAN;
    };
    meter.counters_.push_back({read, NAN});
  }
  return meter;
}

double EnergyMeter::joules() {
  for (auto& [read, wraps_at, last] : counters_) {
    const double now = read();
    total_ += now - last + (now < last ? wraps_at : 0);
    last = now;
  }
  return counters_.empty() ? NAN : total_;
}

}  // namespace yoke::detail
