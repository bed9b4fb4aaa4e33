#include "yoke/runtime/starpu/gpu_choice.hpp"

#include <future>
#include <numeric>

#include <fmt/core.h>
#include <starpu_config.h>

#include "yoke/runtime/codelet.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/hash.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

/// With less, kernels and libraries would fail to load in the middle of a run.
constexpr std::size_t least_free_bytes = 256 << 20;

std::vector<int> wanted_devices(const Settings& settings, const Portion* share, int visible) {
  std::vector<int> devices(visible);
  std::iota(devices.begin(), devices.end(), 0);
  if (!settings.gpu_devices.empty()) {
    devices = settings.gpu_devices;
  } else if (share) {
    const bool insists = settings.gpus.count > 0 || settings.cpu_workers.count == 0;
    devices = share->own.empty() && insists ? std::vector{share->fallback} : share->own;
  }
  if (settings.gpus.count && *settings.gpus.count < std::ssize(devices)) devices.resize(*settings.gpus.count);
  return devices;
}

Gpu examine(int device, int visible) {
  Gpu gpu{device};
  if (device >= visible) {
    gpu.fault = "STARPU_WORKERS_CUDAID names it, but there is no such GPU";
  } else if (device >= STARPU_MAXCUDADEVS) {
    gpu.fault = fmt::format("StarPU uses only the first {}; choose with CUDA_VISIBLE_DEVICES", STARPU_MAXCUDADEVS);
  } else if constexpr (with_cuda) {
    gpu = try_gpu(device);
  }
  if (gpu.fault.empty() && gpu.free_bytes < least_free_bytes)
    gpu.fault = fmt::format("only {} of its memory is free", format_bytes(gpu.free_bytes));
  return gpu;
}

/// NVIDIA's libraries obey these over what a program asks for.
void refuse_lower_precision() {
  if (environment("NVIDIA_TF32_OVERRIDE").value_or("0") != "0")
    throw InputError(
        "NVIDIA_TF32_OVERRIDE must be 0 or unset: f32 products would be rounded to TF32; use --dtype tf32");
  if (environment("CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT"))
    throw InputError("CUBLAS_FIXEDPOINT_EMULATION_MANTISSA_BIT_COUNT must be unset: f64 products would lose digits");
}

GpuChoice try_wanted_gpus(const Settings& settings, const Portion* share) {
  VisibleGpus visible{.why_none = "Yoke was built without CUDA"};
  if constexpr (with_cuda) visible = visible_gpus();
  if (visible.count == 0) return {.why_none = visible.why_none};

  // Contexts are slow to make, and the calling thread keeps its current device.
  std::vector<std::future<Gpu>> trials;
  for (const int device : wanted_devices(settings, share, visible.count))
    trials.push_back(std::async(std::launch::async, examine, device, visible.count));
  GpuChoice choice{.visible = visible.count};
  for (std::future<Gpu>& trial : trials) {
    const Gpu gpu = trial.get();
    if (gpu.fault.empty()) {
      choice.usable.push_back(gpu);
    } else {
      const std::string name = gpu.name.empty() ? "" : " (" + gpu.name + ")";
      choice.warnings.push_back(fmt::format("GPU {}{} is left out: {}", gpu.device, name, gpu.fault));
    }
  }
  if (choice.usable.empty())
    choice.why_none = trials.empty() ? "other ranks have the GPUs" : join(choice.warnings, "; ");
  return choice;
}

}  // namespace

std::uint64_t GpuChoice::fingerprint() const {
  std::uint64_t hash = usable.empty() ? 0 : visible;
  for (const Gpu& gpu : usable) hash = hash_of(hash, gpu.device, gpu.name);
  return hash;
}

GpuChoice choose_gpus(const Settings& settings, const Portion* share) {
  if (!settings.slowdowns.empty()) return {.why_none = "YOKE_EMULATE replaces the real devices"};
  if (settings.gpus.count == 0) return {.why_none = settings.gpus.name + " is 0"};
  GpuChoice choice = try_wanted_gpus(settings, share);
  if (!choice.usable.empty()) refuse_lower_precision();
  if constexpr (with_cuda) {
    for (const Gpu& gpu : choice.usable) {
      if (settings.gpu_multiprocessors) require_divisible(gpu.device, *settings.gpu_multiprocessors);
    }
  }
  if (const int usable = static_cast<int>(choice.usable.size()); usable < settings.gpus.count) {
    const std::string outcome = usable > 0           ? fmt::format("only {} can be used", usable)
                                : choice.visible > 0 ? "no GPU can be used"
                                                     : choice.why_none;
    choice.warnings.push_back(fmt::format("{}={}, but {}", settings.gpus.name, *settings.gpus.count, outcome));
  }
  return choice;
}

}  // namespace yoke::detail
