#pragma once

#include <optional>

#include "yoke/runtime/codelet.hpp"

namespace yoke::detail {

/// Positions among a call's operands.
struct LogitsAndGradient {
  int logits, gradient;
};

/// None unless the call is a cross-entropy's, whose bodies can write the gradient over the logits.
std::optional<LogitsAndGradient> overwritable_logits(const Call& call);

}  // namespace yoke::detail
