#include "yoke/layers/architecture.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/layers/node.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace {

void check_input(const Shape& input) {
  Shape fixed = input;
  if (input.rank() == 2 && input[0] == any_steps) fixed[0] = 1;
  if (input.rank() < 1 || input.rank() > 3 || std::ranges::any_of(fixed, [](Index extent) { return extent < 1; })) {
    throw InputError(
        fmt::format("the input {} must be [features], [steps,features] or [channels,height,width], with "
                    "positive sizes; only steps may be left open",
                    to_string(input)));
  }
  if (fixed.size() >= Index{1} << 31) {
    throw InputError(fmt::format("one input {} has 2^31 values or more; use a smaller input", to_string(input)));
  }
}

}  // namespace

TargetKind Architecture::target_kind() const {
  if (task) return *task;
  return loss == Loss::cross_entropy ? TargetKind::classify
         : loss == Loss::mse         ? TargetKind::regress
                                     : TargetKind::multilabel;
}

Shape Architecture::output() const {
  check_input(input);
  if (layers.empty()) throw InputError("the model has no layers");
  const Shape shape = detail::set_up(layers, input).back().output;
  const TargetKind kind = target_kind();
  if (loss == Loss::cross_entropy && kind != TargetKind::classify) {
    throw InputError("cross_entropy only classifies; use mse to regress, or bce for several labels");
  }
  if (!classes.empty() && std::ssize(classes) != shape.back()) {
    throw InputError(fmt::format("the model names {} classes, but layer {} ({}) gives {}; make them agree",
                                 classes.size(), layers.size() - 1, layers.back().type(), to_string(shape)));
  }
  return shape;
}

}  // namespace yoke
