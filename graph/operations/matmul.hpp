#pragma once

#include "yoke/codelets/elementwise/activation.hpp"
#include "yoke/graph/graph.hpp"

namespace yoke::detail::op {

/// activation(x wᵀ + b), from the inputs x, w and b.
struct Linear final : Operation {
  explicit Linear(FusedActivation after = FusedActivation::none) : activation(after) {}

  EmitBackward emit(Emitter& emitter) const override;

  FusedActivation activation;
};

}  // namespace yoke::detail::op
