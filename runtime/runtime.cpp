#include "yoke/runtime/runtime.hpp"

#include <algorithm>

#include "yoke/runtime/execution.hpp"
#include "yoke/runtime/starpu/engine.hpp"

namespace yoke {

Runtime::Runtime(Devices devices) : Runtime(RuntimeOptions(), devices) {}

Runtime::Runtime(const RuntimeOptions& options, Devices devices)
    : engine_(detail::Engine::acquire(options)),
      devices_(devices),
      execution_(std::make_shared<detail::Execution>(engine_, devices)) {}

const std::vector<Worker>& Runtime::workers() const { return engine_->workers(); }

bool Runtime::has(Device device) const { return std::ranges::count(workers(), device, &Worker::device) > 0; }

bool Runtime::emulated() const { return !engine_->settings().slowdowns.empty(); }

void Runtime::submit_call(detail::Call call) const { execution_->submit(std::move(call)); }

void Runtime::wait() const { execution_->wait(); }

Placement Runtime::placement() const { return engine_->profile().placement(); }

Counters Runtime::counters() const {
  const detail::Profile& profile = engine_->profile();
  return {profile.allocations, profile.transfers, profile.bytes_moved, profile.search_seconds};
}

}  // namespace yoke
