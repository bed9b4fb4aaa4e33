#include "yoke/training/neuron_derivatives.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/codelets/elementwise/sum.hpp"
#include "yoke/graph/operations/batch.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/graph/passes/differentiate.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/execution.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/schedulers/planner/cut.hpp"
#include "yoke/training/step_graph.hpp"

namespace yoke {

using namespace detail;

namespace {

void copy(CallGraph& graph, const Tensor& from, const Tensor& to) {
  graph.call<Sum>(to.dtype(), from, Tensor(), Tensor(), Tensor(), to);
}

/// Whether each of a layer's outputs is a function of the matching input alone.
bool is_activation(const Graph& graph, const Network::Applied& layer) {
  const auto nodes = std::span(graph.nodes).subspan(layer.first_node, layer.end_node - layer.first_node);
  const auto is_own = [&](const Value& value) {
    return value.is(layer.input) ||
           std::ranges::any_of(nodes, [&](const Node& node) { return node.outputs[0].is(value); });
  };
  return !nodes.empty() && layer.output.shape() == layer.input.shape() &&
         std::ranges::all_of(nodes, [&](const Node& node) {
           return node.as<op::Elementwise>() && node.origin.layer == layer.path &&
                  std::ranges::all_of(node.inputs, is_own);
         });
}

/// Always the same worker, since each has its own scratch memory and library objects.
int worker_for(const CallGraph& graph) {
  const Runtime& runtime = graph.runtime();
  const bool has_cuda_bodies =
      std::ranges::all_of(graph.nodes(), [](const CallGraph::Node& node) { return node.call.bodies->cuda != nullptr; });
  const auto merit = [&](const Worker& worker) {
    return std::pair(allows(runtime.devices(), worker.device), (worker.device == Device::cuda) == has_cuda_bodies);
  };
  return static_cast<int>(std::ranges::max_element(runtime.workers(), {}, merit) - runtime.workers().begin());
}

void require_fit(std::string_view name, const Tensor& given, DType dtype, const Shape& shape) {
  if (given && given.dtype() == dtype && given.shape() == shape) return;
  throw InputError(
      fmt::format("neuron derivatives: {} must be {} {}, but it is {}", name, to_string(dtype), to_string(shape),
                  given ? fmt::format("{} {}", to_string(given.dtype()), to_string(given.shape())) : "empty"));
}

/// The shape that the model takes, with as many samples and steps as `given` has.
Shape batch_like(const Shape& given, const Model& model) {
  Shape batch = model.architecture().named_inputs()[0].shape.batched(1);
  if (given.rank() != batch.rank()) return batch;
  batch[0] = std::max<Index>(given[0], 1);
  if (batch[1] == any_steps) batch[1] = std::max<Index>(given[1], 1);
  return batch;
}

}  // namespace

/// The whole computation is one task on tensors of its own, so that its CUDA graph serves every input.
class NeuronDerivatives::State {
 public:
  State(const Model& model, const Shape& shape)
      : runtime_(model.runtime()),
        x_(runtime_, stored_type(model.precision()), shape),
        execution_(runtime_.engine(), runtime_.devices()) {
    CallGraph graph(runtime_, {shape[0]});
    StepGraph({model.precision()}, [&](Graph& built, const Cutting& cutting) {
      build(built, cutting, model);
    }).record(graph);
    ones_ = Tensor(runtime_, Array(dy_.shape(), std::vector<double>(dy_.size(), 1)).converted(dy_.dtype()));
    worker_ = worker_for(graph);
    program_ = compile(graph, "neuron derivatives");
  }

  /// A task's first runs find its workspace's size, take that memory and capture its CUDA graph.
  void warm_up(const Tensor& x) {
    for (int runs = 0; runs < 3; ++runs) run(x, {});
  }

  const Result& run(const Tensor& x, const Tensor& dy) {
    if (dy) require_fit("dy", dy, dy_.dtype(), dy_.shape());
    CallGraph inputs(runtime_, {x.shape()[0]});
    copy(inputs, x, x_);
    copy(inputs, dy ? dy : ones_, dy_);
    const Engine::Awake awake(execution_.engine());
    execution_.submit(compile(inputs, "neuron inputs"));
    execution_.submit(program_);
    execution_.wait();
    return result_;
  }

  const Shape& shape() const { return x_.shape(); }

 private:
  void build(Graph& graph, const Cutting& cutting, const Model& model) {
    set_step(graph, Tensor(runtime_, DType::i64, {1}));
    const Value x = graph.leaf({shape().sample(), x_.dtype()}, x_);
    const Network network = apply_model(graph, model, {x});
    for (const Network::Applied& layer : network.layers) {
      if (layer.is_inner) continue;
      Value derivative;
      if (is_activation(graph, layer)) {
        const Value ones = full(graph, layer.output.type(), 1);
        derivative = differentiate(graph, {{layer.output, ones}}, {layer.input}, layer.first_node)[0];
      }
      result_.outputs.push_back(keep(layer.output));
      result_.derivatives.push_back(derivative ? keep(derivative) : Tensor());
    }
    const Value y = convert_sample(network.outputs[0], {});
    dy_ = Tensor(runtime_, y.dtype(), y.shape().batched(shape()[0]));
    optimize_forward(graph, cutting, {y});
    const Value dx = differentiate(graph, {{y, graph.leaf(y.type(), dy_)}}, {x})[0];
    result_.input_gradient = keep(dx ? dx : full(graph, x.type(), 0));
  }

  /// A copy that outlives the step, in PyTorch's order.
  Tensor keep(const Value& value) const {
    const Value ordered = convert_sample(value, {});
    Tensor kept(runtime_, ordered.dtype(), value.shape().batched(shape()[0]));
    store(ordered, kept);
    return kept;
  }

  Program compile(const CallGraph& graph, const char* name) {
    std::vector<Run> runs = cut(graph, Grain::step).runs;
    runs[0].name = name;
    runs[0].workers = {worker_};
    return execution_.compile(std::move(runs));
  }

  Runtime runtime_;
  Tensor x_, dy_, ones_;
  Result result_;
  int worker_ = 0;
  Execution execution_;
  Program program_;
};

NeuronDerivatives::NeuronDerivatives(const Model& model) : model_(model) {
  if (model.architecture().inputs.size() > 1) throw InputError("neuron derivatives: the model must have one input");
}

NeuronDerivatives::NeuronDerivatives(NeuronDerivatives&&) noexcept = default;
NeuronDerivatives& NeuronDerivatives::operator=(NeuronDerivatives&&) noexcept = default;
NeuronDerivatives::~NeuronDerivatives() = default;

const NeuronDerivatives::Result& NeuronDerivatives::operator()(const Tensor& x, const Tensor& dy) {
  require_fit("x", x, stored_type(model_.precision()), batch_like(x.shape(), model_));
  if (state_ && state_->shape() == x.shape()) return state_->run(x, dy);
  // The arguments may be the old state's results, so it goes last.
  auto state = std::make_unique<State>(model_, x.shape());
  state->warm_up(x);
  const Result& result = state->run(x, dy);
  state_ = std::move(state);
  return result;
}

}  // namespace yoke
