#include "support/runtimes.hpp"

#include "yoke/runtime/support/scoped_variables.hpp"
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
  if (variables.empty()) return;
  stop_starpu();
  changed_ = std::make_unique<detail::ScopedVariables>();
  for (const auto& [name, value] : variables) changed_->set(name.c_str(), value);
}

Environment::~Environment() {
  if (changed_) stop_starpu();
}

bool has_gpu() {
  if (runtime().has(Device::cuda)) return true;
  if (detail::environment("YOKE_REQUIRE_CUDA") == "1") ADD_FAILURE() << "YOKE_REQUIRE_CUDA=1, but there is no GPU";
  return false;
}

}  // namespace yoke::test
