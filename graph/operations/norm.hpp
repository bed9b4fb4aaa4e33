#pragma once

#include "yoke/graph/graph.hpp"

namespace yoke::detail::op {

/// Along the axis that is innermost in memory.
struct RowSoftmax final : Operation {
  EmitBackward emit(Emitter& emitter) const override;
};

}  // namespace yoke::detail::op
