#include "yoke/layers/architecture.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

#include <fmt/core.h>

#include "yoke/layers/dense.hpp"
#include "yoke/layers/listing.hpp"
#include "yoke/layers/network.hpp"
#include "yoke/runtime/error.hpp"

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

std::string name_of(const std::vector<Layer>& layers, const Layer& layer) {
  return layer.name.empty() ? std::to_string(&layer - layers.data()) : layer.name;
}

auto last_dense(auto& layers) {
  return std::find_if(layers.rbegin(), layers.rend(), [](const Layer& layer) { return layer.as<Dense>(); });
}

}  // namespace

std::string detail::last_layer_of(const Architecture& architecture) {
  const std::vector<Layer>& layers = architecture.layers;
  if (architecture.graph) return "its graph";
  return layers.empty() ? "'forward'"
                        : fmt::format("layer {} ({})", name_of(layers, layers.back()), layers.back().type());
}

TargetKind Architecture::target_kind() const {
  if (task) return *task;
  if (loss_function) return TargetKind::regress;
  return loss == Loss::cross_entropy ? TargetKind::classify
         : loss == Loss::mse         ? TargetKind::regress
                                     : TargetKind::multilabel;
}

Shape Architecture::output() const {
  if (!is_complete()) {
    throw InputError(
        fmt::format("the model leaves out {}, which only a training takes from its data",
                    input.rank() == 0 && inputs.empty() ? "its 'input'" : "its last dense layer's 'units'"));
  }
  if (input.rank() > 0 && !inputs.empty()) throw InputError("the model has both 'input' and 'inputs'; keep one");
  std::set<std::string> names;
  for (const auto& [name, shape] : named_inputs()) {
    check_input(shape);
    if (name.empty() || !names.insert(name).second) throw InputError("each of the 'inputs' needs a name of its own");
  }
  if (graph && (forward || !layers.empty())) throw InputError("the model has both a 'graph' and layers; keep one");
  if (!graph && layers.empty() == !forward)
    throw InputError(forward ? "the model has both 'layers' and 'forward'; keep one" : "the model has no layers");
  const Shape shape = detail::Outline(*this).outputs[0];
  if (loss_function) return shape;
  if (shape.rank() == 0) throw InputError("the model's output needs an axis; reshape it to [1]");
  if (loss == Loss::cross_entropy && target_kind() != TargetKind::classify) {
    throw InputError("cross_entropy only classifies; use mse to regress, or bce for several labels");
  }
  if (!classes.empty() && std::ssize(classes) != shape[detail::class_axis(shape)]) {
    throw InputError(fmt::format("the model names {} classes, but {} gives {}; make them agree", classes.size(),
                                 detail::last_layer_of(*this), to_string(shape)));
  }
  return shape;
}

std::vector<NamedInput> Architecture::named_inputs() const {
  return inputs.empty() ? std::vector<NamedInput>{{"input", input}} : inputs;
}

Shape Architecture::sample() const {
  if (inputs.empty()) return input;
  Index size = 0;
  for (const auto& [name, shape] : inputs) {
    if (shape[0] == any_steps)
      throw InputError(
          fmt::format("the input '{}' needs a fixed number of steps to be joined with others in a data set", name));
    size += shape.size();
  }
  return {size};
}

std::optional<Architecture::Head> Architecture::head() const {
  if (graph) return graph->head();
  const auto dense = last_dense(layers);
  if (dense == layers.rend()) return std::nullopt;
  return Head{name_of(layers, *dense), dense->as<Dense>()->units};
}

bool Architecture::is_complete() const {
  return (input.rank() > 0 || !inputs.empty()) && (!head() || head()->units != 0);
}

Architecture Architecture::with_head(Index units) const {
  Architecture other = *this;
  if (graph) {
    other.graph = graph->with_head(units);
  } else {
    Layer& layer = *last_dense(other.layers);
    Dense dense = *layer.as<Dense>();
    dense.units = static_cast<int>(units);
    layer = {layer.name, dense, layer.from};
  }
  return other;
}

Architecture Architecture::completed(const Shape& sample, Index outputs) const {
  Architecture whole = head() && head()->units == 0 ? with_head(outputs) : *this;
  if (input.rank() == 0 && inputs.empty()) whole.input = sample;
  return whole;
}

}  // namespace yoke
