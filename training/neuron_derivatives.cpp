#include "yoke/training/neuron_derivatives.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/core.h>

#include "yoke/codelets/elementwise/activation.hpp"
#include "yoke/codelets/elementwise/sum.hpp"
#include "yoke/layers/activation.hpp"
#include "yoke/layers/recorder.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/execution.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/schedulers/planner/cut.hpp"

namespace yoke {

using namespace detail;

namespace {

void copy(CallGraph& graph, const Tensor& from, const Tensor& to) {
  graph.call<Sum>(to.dtype(), from, Tensor(), Tensor(), Tensor(), to);
}

/// A copy that outlives the step, in PyTorch's order.
Tensor keep(CallGraph& graph, const Tensor& value) {
  const Tensor ordered = to_pytorch_order(graph, value);
  Tensor kept(graph.runtime(), ordered.dtype(), ordered.shape());
  copy(graph, ordered, kept);
  return kept;
}

Tensor record_derivative(CallGraph& graph, const Layer& layer, const Tensor& x, const Tensor& y) {
  const auto record = [&]<class F>(F, double slope = 0) {
    Tensor derivative(graph.runtime(), y.dtype(), y.shape());
    graph.call<ActivationBackward, F>(y.dtype(), F::derives_from_output ? y : x, Tensor(), derivative, slope);
    return derivative;
  };
  if (layer.as<Relu>()) return record(ReluFunction{});
  if (const auto* leaky = layer.as<LeakyRelu>()) return record(LeakyReluFunction{}, leaky->slope);
  if (layer.as<Sigmoid>()) return record(SigmoidFunction{});
  if (layer.as<Tanh>()) return record(TanhFunction{});
  if (layer.as<Gelu>()) return record(GeluFunction{});
  return {};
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
  Shape batch = model.architecture().input.batched(1);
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
    record(graph, model);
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
  void record(CallGraph& graph, const Model& model) {
    Recorder recorder(graph, {model.precision(), false, shape()[1], 0, Tensor(runtime_, DType::i64, {1})});
    std::vector<Recording> layers;
    Tensor value = to_inner_order(graph, x_), input = x_;
    for (const LayerNode& node : model.nodes()) {
      value = layers.emplace_back(recorder.record({&node, 1}, value, true)).y;
      const Tensor output = result_.outputs.emplace_back(keep(graph, value));
      result_.derivatives.push_back(record_derivative(graph, node.layer, input, output));
      input = output;
    }
    dy_ = Tensor(runtime_, input.dtype(), input.shape());
    value = to_inner_order(graph, dy_);
    for (const Recording& layer : layers | std::views::reverse) value = layer.backward(value);
    result_.input_gradient = keep(graph, value);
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

NeuronDerivatives::NeuronDerivatives(const Model& model) : model_(model) {}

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
