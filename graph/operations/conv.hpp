#pragma once

#include "yoke/codelets/conv/convolution.hpp"
#include "yoke/graph/graph.hpp"

namespace yoke::detail {
namespace op {

/// From the inputs x, w and b. x and the output may be stored as bf16.
struct Conv final : Operation {
  explicit Conv(const Conv2dSettings& chosen) : settings(chosen) {}

  EmitBackward emit(Emitter& emitter) const override;

  Conv2dSettings settings;
};

/// A convolution, a ReLU and a 2x2 max pool. The output is channels-last or row-major.
struct ConvReluPool final : Operation {
  explicit ConvReluPool(const Conv2dSettings& chosen) : settings(chosen) {}

  EmitBackward emit(Emitter& emitter) const override;

  Conv2dSettings settings;
};

}  // namespace op

/// `y` itself, unless a convolution of a model in bf16 gave it in f32. That then runs again and gives bf16.
Value with_narrow_output(const Value& y);
/// Throws InputError unless `groups` divides both the filters and the channels of `x`.
void require_groups(int groups, Index filters, const Value& x);

}  // namespace yoke::detail
