#include "yoke/layers/codelet_layer.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "yoke/graph/lowering.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/graph/operations/windows.hpp"
#include "yoke/graph/passes/differentiate.hpp"
#include "yoke/graph/passes/optimize.hpp"
#include "yoke/layers/network.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace detail {

/// The operation that such a layer is. Its inputs are x, the lengths, its own state and that of its inner layers.
struct OwnCodelets final : Operation {
  /// Inner layers, as nodes that stand outside the graph's order and run when the layer says.
  struct Sequence {
    Value x, y, dy, dx;
    std::vector<Node> forward, backward;
    std::map<int, Value> gradients;  ///< by input of the operation
  };

  EmitBackward emit(Emitter& emitter) const override;
  /// It may update a buffer.
  bool has_effect() const override { return true; }

  void add_input(const std::string& name, const Value& value) {
    positions[name] = static_cast<int>(inputs.size());
    inputs.push_back(value);
  }

  AnyCodeletLayer layer;
  std::uint64_t seed = 0;
  std::vector<Value> inputs;
  Value output;
  std::map<std::string, int, std::less<>> positions;
  std::map<std::string, Sequence, std::less<>> sequences;
};

namespace {

[[noreturn]] void refuse(const Emitter& emitter, const std::string& cause) {
  throw InputError(fmt::format("layer {} ({}): {}", emitter.node().origin.layer, emitter.node().origin.type, cause));
}

/// Makes `tensor`, which the layer recorded as `what`, hold `value`.
void accept(const Emitter& emitter, std::string_view what, const Tensor& tensor, const Value& value) {
  const Shape expected = value.type().stored(emitter.samples().count);
  if (!tensor || tensor.shape() != expected) {
    refuse(emitter, fmt::format("it recorded {} for its {}, which must have shape {}",
                                tensor ? to_string(tensor.shape()) : "nothing", what, to_string(expected)));
  }
  emitter.lowering().bind(value, tensor);
}

std::vector<Node> take_nodes(Graph& graph, std::size_t first, std::size_t last) {
  const auto begin = graph.nodes.begin() + static_cast<Index>(first), end = begin + static_cast<Index>(last - first);
  std::vector<Node> taken(std::move_iterator{begin}, std::move_iterator{end});
  graph.nodes.erase(begin, end);
  return taken;
}

}  // namespace

EmitBackward OwnCodelets::emit(Emitter& emitter) const {
  Pass pass(emitter, *this);
  Recorded recorded = layer.record(pass, emitter.input());
  accept(emitter, "output", recorded.y, output);
  return [this, backward = std::move(recorded.backward)](Emitter& back, const Tensor& dy) {
    if (!backward) refuse(back, "it has no backward pass");
    Pass back_pass(back, *this);
    const Tensor dx = backward(back_pass, dy);
    const std::vector<Value>& gradients = back.node().outputs;
    if (gradients[0]) accept(back, "input's gradient", dx, gradients[0]);
    for (const auto& [name, position] : positions) {
      if (gradients[position] && !back.lowering().tensor_of(gradients[position]))
        refuse(back, fmt::format("its backward pass does not write the gradient of '{}'", name));
    }
  };
}

Value apply_codelet_layer(const Scope& scope, const Value& x, AnyCodeletLayer layer) {
  const auto layout_for = [in_order = layer.on_last_axis](int rank) {
    return in_order ? MemoryLayout{} : MemoryLayout::usual(rank);
  };
  Graph& graph = x.graph();
  const auto own = std::make_shared<OwnCodelets>();
  own->layer = std::move(layer);
  own->seed = scope.next_seed();
  own->inputs = {convert_sample(x, layout_for(x.rank())), graph.follows_lengths(x) ? graph.lengths : Value()};
  Setup setup(scope, x, *own);
  const Shape shape = own->layer.set_up(setup);
  own->output = graph.new_value({shape, graph.real(), Batching::per_sample, layout_for(shape.rank())});
  graph.add_node(own, own->inputs, {own->output});
  scope.network().has_own_codelets = true;
  return own->output;
}

}  // namespace detail

using namespace detail;

const Shape& Setup::image_input() const { return image_shape(x_); }

Index Setup::features() const { return input()[checked_axis(x_, -1)]; }

void Setup::parameter(const std::string& name, const Shape& shape, Init init) {
  layer_.add_input(name, scope_.parameter(name, shape, init));
}

void Setup::filter_parameter(const std::string& name, const Shape& shape, Init init) {
  layer_.add_input(name, scope_.filter_parameter(name, shape, init));
}

void Setup::buffer(const std::string& name, const Shape& shape, double value, bool counts) {
  layer_.add_input(name, scope_.buffer(name, shape, value, counts));
}

Shape Setup::sequence(const std::string& name, const std::vector<Layer>& layers) {
  Graph& graph = x_.graph();
  const NodeOrigin origin = graph.origin;
  const std::size_t first = graph.nodes.size();
  OwnCodelets::Sequence& inner = layer_.sequences[name];
  inner.x = graph.new_value({input(), graph.real(), Batching::per_sample, MemoryLayout::usual(x_.rank())});
  if (graph.follows_lengths(x_)) graph.set_follows_lengths(inner.x);
  const Value y = scope_.sequence(name, layers, inner.x);
  inner.y = convert_sample(y, MemoryLayout::usual(y.rank()));
  inner.dy = graph.new_value(inner.y.type());
  const std::size_t middle = graph.nodes.size();

  const std::string prefix = scope_.path() + "." + name + ".";
  std::vector variables{inner.x};
  const int first_input = static_cast<int>(layer_.inputs.size());
  for (const ModelParameter& parameter : scope_.network().parameters) {
    if (!parameter.is_trained || !parameter.name.starts_with(prefix)) continue;
    variables.push_back(scope_.network().find(parameter.name));
    layer_.add_input(parameter.name.substr(scope_.path().size() + 1), variables.back());
  }
  const std::vector<Value> gradients = differentiate(graph, {{inner.y, inner.dy}}, variables, first);
  inner.dx = gradients[0];
  for (int i = 1; i < std::ssize(gradients); ++i) inner.gradients[first_input + i - 1] = gradients[i];
  inner.backward = take_nodes(graph, middle, graph.nodes.size());
  inner.forward = take_nodes(graph, first, middle);
  prune(inner.backward, gradients);
  graph.origin = origin;
  return y.shape();
}

void Setup::require_at_least(std::string_view option, double value, double least) {
  detail::require_at_least(option, value, least);
}

bool Pass::training() const { return emitter_.lowering().graph().options.training; }

Precision Pass::precision() const { return emitter_.precision(); }

Tensor Pass::step() const { return emitter_.lowering().tensor_of(emitter_.lowering().graph().step); }

std::uint64_t Pass::seed() const { return layer_.seed; }

Tensor Pass::lengths() const { return emitter_.lowering().tensor_of(layer_.inputs[1]); }

Tensor Pass::parameter(std::string_view name) const {
  const auto found = layer_.positions.find(name);
  return found == layer_.positions.end() ? Tensor() : emitter_.lowering().tensor_of(layer_.inputs[found->second]);
}

Tensor Pass::gradient(std::string_view name) const {
  const auto found = layer_.positions.find(name);
  return found != layer_.positions.end() && is_backward() ? emitter_.output_or_scratch(found->second, parameter(name))
                                                          : Tensor();
}

Tensor Pass::output() const { return temporary(layer_.output.type().stored(samples().count)); }

Tensor Pass::input_gradient(const Tensor& x) const {
  return !is_backward() || emitter_.node().outputs[0] ? like(x) : Tensor();
}

void Pass::once_per_step(const std::function<void()>& record) const { emitter_.once_per_step(record); }

Recorded Pass::sequence(std::string_view name, const Tensor& x) {
  const auto found = layer_.sequences.find(name);
  if (found == layer_.sequences.end()) refuse(emitter_, fmt::format("it set up no sequence '{}'", name));
  const OwnCodelets::Sequence& inner = found->second;
  Lowering& lowering = emitter_.lowering();
  if (lowering.tensor_of(inner.x)) refuse(emitter_, fmt::format("it records the sequence '{}' twice", name));
  lowering.bind(inner.x, x);
  lowering.emit(inner.forward);
  emitter_.label();
  return {lowering.tensor_of(inner.y), [&inner, &lowering](Pass& back, const Tensor& dy) {
            lowering.bind(inner.dy, dy);
            lowering.emit(inner.backward);
            for (const auto& [position, gradient] : inner.gradients) {
              if (gradient) back.emitter_.set_output(lowering.tensor_of(gradient), position);
            }
            back.emitter_.label();
            return lowering.tensor_of(inner.dx);
          }};
}

CallGraph& Pass::calls() const { return emitter_.calls(); }

bool Pass::is_backward() const { return emitter_.node().as<op::Backward>(); }

}  // namespace yoke
