#include "yoke/layers/network.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include <fmt/core.h>

#include "yoke/layers/listing.hpp"
#include "yoke/runtime/machine.hpp"
#include "yoke/runtime/simulation/machine_file.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/support/explained.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {

Network::Network(Graph& in, const Architecture& architecture, const std::vector<Value>& inputs, IsFrozen frozen)
    : graph(in), is_frozen(std::move(frozen)) {
  graph.origin = {.layer = "model", .phase = Phase::forward};
  Scope scope(*this, "");
  if (architecture.forward || architecture.graph) {
    outputs = architecture.graph ? architecture.graph->apply(scope, inputs) : architecture.forward(scope, inputs);
    if (outputs.empty() || !std::ranges::all_of(outputs, &Value::operator bool))
      throw InputError("the model's 'forward' must return at least one Value, and no empty one");
  } else {
    std::vector<std::pair<std::string, Value>> named;
    for (const NamedInput& input : architecture.named_inputs()) named.emplace_back(input.name, inputs[named.size()]);
    outputs = {apply_layers(scope, architecture.layers, named)};
  }
  // A last layer that adds no node here, such as dropout in evaluation, may add some in training.
  const auto last = std::find_if(layers.rbegin(), layers.rend(), [](const Applied& layer) { return !layer.is_inner; });
  const bool is_passed_on = last != layers.rend() && last->first_node == last->end_node && last->output.is(outputs[0]);
  for (const Node& node : graph.nodes) {
    if (!is_passed_on && !node.outputs.empty() && node.outputs[0].is(outputs[0]))
      logits = logits_in(node, architecture.loss);
  }
}

Objective Network::objective(const Architecture& architecture, const Value& targets) const {
  graph.origin = {.layer = "loss", .phase = Phase::forward};
  return explained("the loss", [&] {
    if (architecture.loss_function) return objective_of(architecture.loss_function(outputs, targets));
    if (outputs.size() > 1)
      throw InputError(fmt::format("the model has {} outputs, so it needs a 'loss_function'", outputs.size()));
    return objective_of(architecture.loss, logits ? logits : outputs[0], targets);
  });
}

Value Network::declare(ModelParameter parameter) {
  const Shape& shape = parameter.type.shape;
  const std::string own_name = parameter.name.substr(parameter.name.rfind('.') + 1);
  if (const Value known = find(parameter.name)) {
    if (known.type() == parameter.type) return known;
    throw InputError(
        fmt::format("its {} has shape {} here, and {} where it was first used; tied weights need one shape", own_name,
                    to_string(shape), to_string(known.shape())));
  }
  if (parameter.name.starts_with("optimizer."))
    throw InputError("checkpoints keep the name 'optimizer' for themselves; choose another");
  if (std::ranges::any_of(shape, [](Index extent) { return extent < 1; }) || shape.rank() >= Shape::max_rank)
    throw InputError(fmt::format("its {} cannot have shape {}", own_name, to_string(shape)));

  const auto memory = Engine::described() ? Engine::described()->cpu.memory_bytes() : physical_memory();
  // Doubles cannot overflow.
  const double bytes = std::accumulate(shape.begin(), shape.end(), 1.0 * sizeof(float), std::multiplies{});
  if (bytes > static_cast<double>(memory)) {
    throw InputError(fmt::format(
        "its {} of shape {} is larger than this machine's {} of memory; make the layer or its input smaller", own_name,
        to_string(shape), format_bytes(memory)));
  }
  bytes_ += static_cast<std::size_t>(bytes);
  if (bytes_ > memory) {
    throw InputError(
        fmt::format("the weights up to here take {}, and this machine has {} of memory; use fewer or smaller layers",
                    format_bytes(bytes_), format_bytes(memory)));
  }
  const Value value = values_[parameter.name] = graph.new_value(parameter.type);
  parameters.push_back(std::move(parameter));
  return value;
}

Value Network::find(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? Value() : found->second;
}

Value apply_layers(const Scope& scope, const std::vector<Layer>& layers,
                   const std::vector<std::pair<std::string, Value>>& inputs) {
  std::map<std::string, Value> values(inputs.begin(), inputs.end());
  std::set<std::string> unread;
  for (const auto& [name, value] : inputs) unread.insert(name);
  std::string previous = inputs[0].first;
  for (const Layer& layer : layers) {
    const std::string name = layer.name.empty() ? std::to_string(&layer - layers.data()) : layer.name;
    const auto refuse = [&](const std::string& cause) {
      throw LayerError(scope.path().empty() ? name : scope.path() + "." + name, layer.type(), cause);
    };
    if (name.find('.') != std::string::npos)
      refuse("a dot in its name would confuse its weights with those of an inner layer");
    if (values.contains(name)) refuse("an input or an earlier layer has that name; choose another");
    std::vector<Value> arguments;
    for (const std::string& source : layer.from.empty() ? std::vector{previous} : layer.from) {
      if (!values.contains(source)) {
        std::vector<std::string> names;
        names.reserve(values.size());
        for (const auto& [known, value] : values) names.push_back(known);
        refuse(fmt::format("'from' names '{}', which is no input or earlier layer; {}", source,
                           suggestion(source, names)));
      }
      arguments.push_back(values[source]);
      unread.erase(source);
    }
    values[name] = scope(name, layer, arguments);
    unread.insert(previous = name);
  }
  unread.erase(previous);
  if (!unread.empty())
    throw InputError(
        fmt::format("no layer reads '{}'; name it in a later layer's 'from', or remove it", *unread.begin()));
  return values[previous];
}

void check_name(const std::string& name) {
  // Reports and placement files show names between spaces.
  if (!name.empty() && std::ranges::none_of(name, [](unsigned char c) { return c <= ' ' || c == 0x7f; })) return;
  throw InputError("a layer's name must not be empty, nor hold spaces or control characters");
}

const Value& only_input(const std::vector<Value>& inputs) {
  if (inputs.size() == 1) return inputs[0];
  throw InputError(
      fmt::format("it takes one input, but was given {}; join them with add, mul or concat", inputs.size()));
}

}  // namespace yoke::detail
