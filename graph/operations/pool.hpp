#pragma once

#include "yoke/codelets/support/window.hpp"
#include "yoke/graph/graph.hpp"

namespace yoke::detail::op {

struct MaxPool final : Operation {
  explicit MaxPool(const Window& over, bool relu_first = false) : window(over), after_relu(relu_first) {}

  EmitBackward emit(Emitter& emitter) const override;

  Window window;
  bool after_relu;
};

}  // namespace yoke::detail::op
