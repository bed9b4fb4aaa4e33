#include "yoke/layers/architecture.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include <fmt/core.h>

#include "yoke/layers/dense.hpp"
#include "yoke/layers/node.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/machine.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke {
namespace {

void check_input(const Shape& input) {
  Shape fixed = input;
  if (input.rank() == 2 && input[0] == any_steps) fixed[0] = 1;
  if (input.rank() < 1 || input.rank() > 3 || std::ranges::any_of(fixed, [](Index extent) { return extent < 1; })) {
    throw InputError(
        fmt::format("the input {} must be [features], [steps,features] or [channels,height,width], with "
                    "positive sizes; only steps may be left open, as null or -1",
                    to_string(input)));
  }
  if (std::accumulate(fixed.begin(), fixed.end(), 1.0, std::multiplies<double>{}) >= 0x1p31) {
    throw InputError(fmt::format("one input {} has 2^31 values or more; use a smaller input", to_string(input)));
  }
}

/// Each layer has checked its own size, but they must also fit together.
void check_total_size(const std::vector<detail::LayerNode>& nodes) {
  std::size_t bytes = 0;
  for_each_node(nodes, [&](const detail::LayerNode& node) {
    for (const detail::Slot& slot : node.slots) bytes += slot.shape.size() * sizeof(float);
    if (bytes <= detail::physical_memory()) return;
    throw InputError(fmt::format(
        "layer {} ({}): the weights up to here take {}, and this machine has {} of memory; use fewer or smaller layers",
        node.path, node.layer.type(), detail::format_bytes(bytes), detail::format_bytes(detail::physical_memory())));
  });
}

auto last_dense(auto& layers) {
  return std::find_if(layers.rbegin(), layers.rend(), [](const Layer& layer) { return layer.as<Dense>(); });
}

}  // namespace

TargetKind Architecture::target_kind() const {
  if (task) return *task;
  return loss == Loss::cross_entropy ? TargetKind::classify
         : loss == Loss::mse         ? TargetKind::regress
                                     : TargetKind::multilabel;
}

Shape Architecture::output() const {
  if (!is_complete()) {
    throw InputError(fmt::format("the model leaves out {}, which only a training takes from its data",
                                 input.rank() == 0 ? "its 'input'" : "its last dense layer's 'units'"));
  }
  check_input(input);
  if (layers.empty()) throw InputError("the model has no layers");
  const std::vector<detail::LayerNode> nodes = detail::set_up(layers, input);
  check_total_size(nodes);
  const Shape shape = nodes.back().output;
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

std::optional<Architecture::Head> Architecture::head() const {
  const auto dense = last_dense(layers);
  if (dense == layers.rend()) return std::nullopt;
  return Head{std::to_string(layers.rend() - dense - 1), dense->as<Dense>()->units};
}

bool Architecture::is_complete() const { return input.rank() > 0 && (!head() || head()->units != 0); }

Architecture Architecture::completed(const Shape& sample, Index outputs) const {
  Architecture whole = *this;
  if (input.rank() == 0) whole.input = sample;
  if (head() && head()->units == 0) {
    Layer& layer = *last_dense(whole.layers);
    Dense dense = *layer.as<Dense>();
    dense.units = static_cast<int>(outputs);
    layer = dense;
  }
  return whole;
}

}  // namespace yoke
