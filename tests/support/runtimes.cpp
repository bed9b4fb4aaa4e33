#include "support/runtimes.hpp"

#include "yoke/runtime/support/text.hpp"

namespace yoke::test {
namespace {

std::optional<Runtime> kept;

}  // namespace

Runtime runtime(Devices devices) {
  if (!kept) kept.emplace();
  return Runtime(devices);
}

void stop_starpu() { kept.reset(); }

Environment::Environment(const Variables& variables) {
  if (!variables.empty()) stop_starpu();
  for (const auto& [name, value] : variables) {
    saved_[name] = detail::environment(name.c_str());
    setenv(name.c_str(), value.c_str(), 1);
  }
}

Environment::~Environment() {
  if (!saved_.empty()) stop_starpu();
  for (const auto& [name, value] : saved_) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
}

bool has_gpu() {
  if (runtime().has(Device::cuda)) return true;
  if (detail::environment("YOKE_REQUIRE_CUDA") == "1") ADD_FAILURE() << "YOKE_REQUIRE_CUDA=1, but there is no GPU";
  return false;
}

}  // namespace yoke::test
