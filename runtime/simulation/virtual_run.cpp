#include "yoke/runtime/simulation/virtual_run.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/starpu/bus_files.hpp"

namespace yoke::detail {
namespace {

std::filesystem::path module_file() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&module_file), &library);
  return std::filesystem::path(library.dli_fname).replace_filename("libyoke_simulator.so");
}

}  // namespace

void require_simulator() {
  if (std::error_code ignored; !std::filesystem::exists(module_file(), ignored))
    throw InputError("this build of Yoke has no simulator; run scripts/setup --simulator and build again");
}

VirtualRun::Outcome run_virtually(const VirtualRun& run) {
  require_simulator();
  static std::atomic_flag has_run;
  if (has_run.test_and_set()) throw Error("a process can simulate only once");
  void* module = dlopen(module_file().c_str(), RTLD_NOW);
  void* entry = module ? dlsym(module, "yoke_run_virtually") : nullptr;
  if (!entry) throw Error(fmt::format("the simulator cannot be loaded: {}", dlerror()));

  const BusFiles files(Cache({}), 0);
  VirtualRun::Outcome outcome;
  reinterpret_cast<decltype(&yoke_run_virtually)>(entry)(run, files.folder(), outcome);
  return outcome;
}

}  // namespace yoke::detail
