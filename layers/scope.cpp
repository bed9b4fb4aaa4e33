#include "yoke/layers/scope.hpp"

#include <cmath>
#include <utility>

#include <fmt/core.h>

#include "yoke/codelets/support/random.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/layers/network.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {

using namespace detail;

Init Init::for_fan_in(Index inputs) { return {.spread = 1 / std::sqrt(static_cast<double>(inputs))}; }

Value Scope::operator()(const std::string& name, const Layer& layer, const Value& x) const {
  return (*this)(name, layer, std::vector{x});
}

Value Scope::operator()(const std::string& name, const Layer& layer, const std::vector<Value>& inputs) const {
  Scope inner(network_, path_of(name));
  Graph& graph = network_.graph;
  const NodeOrigin outer = std::exchange(graph.origin, {inner.path_, layer.type(), Phase::forward});
  const std::size_t position = network_.layers.size();
  network_.layers.push_back(
      {inner.path_, layer.type(), inputs.empty() ? Value() : inputs[0], {}, !path_.empty(), graph.nodes.size()});
  const Value y = naming_layer(inner.path_, layer.type(), [&] {
    check_name(name);
    const Value output = layer.apply(inner, inputs);
    if (!output) throw InputError("it returned an empty Value");
    return output;
  });
  network_.layers[position].output = y;
  network_.layers[position].end_node = graph.nodes.size();
  graph.origin = outer;
  return y;
}

Value Scope::sequence(const std::string& name, const std::vector<Layer>& layers, const Value& x) const {
  return apply_layers(Scope(network_, path_of(name)), layers, {{"input", x}});
}

Value Scope::parameter(const std::string& name, const Shape& shape, Init init) const {
  return network_.declare({path_of(name), owner_of(name), {shape, network_.graph.real(), Batching::shared}, init});
}

Value Scope::filter_parameter(const std::string& name, const Shape& shape, Init init) const {
  if (shape.rank() < 3)
    throw InputError(fmt::format("the filters '{}' need 3 or 4 axes, not {}", name, to_string(shape)));
  const MemoryLayout layout = MemoryLayout::channels_last(shape.rank(), 1);
  return network_.declare(
      {path_of(name), owner_of(name), {shape, network_.graph.real(), Batching::shared, layout}, init});
}

Value Scope::buffer(const std::string& name, const Shape& shape, double value, bool counts) const {
  const ValueType type{shape, counts ? DType::i64 : network_.graph.real(), Batching::shared};
  return network_.declare({path_of(name), owner_of(name), type, {.centre = value}, false});
}

Value Scope::parameter(const std::string& name) const {
  if (const Value value = network_.find(path_of(name))) return value;
  throw InputError(fmt::format("there is no parameter '{}' so far; apply its layer first", path_of(name)));
}

Value Scope::constant(const Array& values) const { return detail::constant(network_.graph, values); }

bool Scope::training() const { return network_.graph.options.training; }

bool Scope::is_frozen(const std::string& name) const { return network_.is_frozen && network_.is_frozen(path_of(name)); }

Value Scope::lengths() const { return network_.graph.lengths; }

std::uint64_t Scope::next_seed() const {
  const std::uint64_t key = hash_of(path_) + network_.seeds_given[path_]++;
  return Random(network_.graph.options.seed).at(for_layers).at(key).bits();
}

}  // namespace yoke
