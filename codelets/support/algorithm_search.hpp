#pragma once

#include <functional>
#include <optional>

#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// One of a library's ways to do a GPU's work.
struct Algorithm {
  Index workspace_bytes;
  /// Queues the work on the context's stream, or returns false. Running it again must do no harm.
  std::function<bool(void* workspace)> run;
};

/// The number of the fastest among the first `trials` algorithms that work, or -1. `prepare` gives none for a number
/// below `count` that is not to be used. The search runs once for each key and model of GPU.
int fastest_algorithm(CudaContext& context, std::uint64_t key, int count, int trials,
                      const std::function<std::optional<Algorithm>(int number)>& prepare);

}  // namespace yoke::detail
