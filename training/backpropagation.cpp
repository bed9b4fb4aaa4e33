#include "yoke/training/backpropagation.hpp"

#include <algorithm>
#include <cmath>

#include "yoke/graph/operations/batch.hpp"
#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/graph/passes/differentiate.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/schedulers/planner/cut.hpp"

namespace yoke::detail {

Backpropagation::Backpropagation(const Model& model, const Batch& batch, const std::vector<Array>& dy, Grain grain,
                                 std::vector<Index> shards, std::optional<int> worker)
    : model_(model),
      output_(Outline(model.architecture(), {model.precision(), true}, sample_shapes(model, batch)).outputs[0]),
      staged_(model.runtime(), checked_batch(model, output_, batch)),
      dy_(dy),
      worker_(worker),
      score_(model.runtime(), DType::f64, {2}),
      execution_(model.runtime().engine(), model.runtime().devices()) {
  if (shards.empty()) shards = {staged_.samples()};
  forward_pass_ = compile(grain, shards, false);
  both_passes_ = compile(grain, shards, true);
}

Program Backpropagation::compile(Grain grain, const std::vector<Index>& shards, bool differentiates) {
  CallGraph calls(model_.runtime(), shards, grain == Grain::step);
  StepGraph({model_.precision(), true}, [&](Graph& graph, const Cutting& cutting) {
    build(graph, cutting, differentiates);
  }).record(calls);
  std::vector<Run> runs = cut(calls, grain).runs;
  const auto suits_worker = [&](const Call& call) {
    return has_body(call, model_.runtime().workers()[*worker_].device);
  };
  for (Run& run : runs) {
    if (worker_ && std::ranges::all_of(run.calls, suits_worker)) run.workers = {*worker_};
  }
  return execution_.compile(std::move(runs));
}

void Backpropagation::build(Graph& graph, const Cutting& cutting, bool differentiates) {
  const Runtime& runtime = model_.runtime();
  const auto [inputs, targets] = staged_.add_to(graph);
  const Network network = apply_model(graph, model_, for_model(inputs));
  std::vector<Seed> seeds;
  std::vector<Value> kept;
  graph.origin = {"outputs"};
  for (std::size_t i = 0; i < dy_.size(); ++i) {
    const Value y = convert_sample(network.outputs[i], {});
    if (i == outputs_.size()) outputs_.emplace_back(runtime, y.dtype(), dy_[i].shape());
    store(y, outputs_[i]);
    seeds.push_back({y, graph.leaf(y.type(), Tensor(runtime, dy_[i].converted(y.dtype())))});
  }
  if (dy_.empty()) {
    const auto [score, variable, gradient] = network.objective(model_.architecture(), targets);
    const Value total = sum_over_batch(score);
    graph.origin = {.layer = "tally", .whole_batch = true};
    store(total, score_);
    seeds.push_back({variable, gradient});
    kept = {variable, gradient};
  }
  optimize_forward(graph, cutting, kept);
  if (!differentiates) return;

  std::vector<std::string> names;
  std::vector<Value> variables;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!is_floating(inputs[i].dtype())) continue;
    names.push_back(model_.architecture().named_inputs()[i].name);
    variables.push_back(inputs[i]);
  }
  for (const ModelParameter& parameter : network.parameters) {
    if (!parameter.is_trained) continue;
    if (std::ranges::count(model_.architecture().named_inputs(), parameter.name, &NamedInput::name) > 0)
      throw InputError("an input and a parameter are both called " + parameter.name + "; rename one");
    names.push_back(parameter.name);
    variables.push_back(network.find(parameter.name));
  }
  const std::vector<Value> gradients = differentiate(graph, seeds, variables);
  for (std::size_t i = 0; i < variables.size(); ++i) {
    ValueType type = gradient_type(variables[i].type());
    graph.origin = {"gradients"};
    Value gradient = gradients[i] ? gradients[i] : full(graph, type, 0);
    if (!type.is_per_sample()) gradient = sum_over_batch(gradient);
    graph.origin.whole_batch = !type.is_per_sample();
    const Tensor tensor(runtime, type.dtype, type.stored(staged_.samples()));
    store(gradient, tensor);
    if (type.is_per_sample()) type.shape = tensor.shape();
    gradients_[names[i]] = source_of(tensor, type);
  }
}

void Backpropagation::run(const Program& program, const Batch& batch) {
  const Engine::Awake awake(execution_.engine());
  staged_.write(checked_batch(model_, output_, batch), {});
  execution_.submit(program);
  execution_.wait();
}

Backpropagation::Total Backpropagation::forward(const Batch& batch) {
  run(forward_pass_, batch);
  if (dy_.empty()) {
    const double loss = score_.values<double>()[0] / static_cast<double>(staged_.samples());
    return {loss, std::abs(loss)};
  }
  Total total{};
  for (std::size_t i = 0; i < dy_.size(); ++i) {
    const Array factors = dy_[i].converted(DType::f64);
    const double* factor = factors.as<double>().data();
    for (const double y : outputs_[i].values<double>()) {
      const double term = y * *factor++;
      total = {total.value + term, total.magnitude + std::abs(term)};
    }
  }
  return total;
}

StateDict Backpropagation::gradients(const Batch& batch) {
  run(both_passes_, batch);
  return read_whole(gradients_);
}

std::vector<Array> Backpropagation::outputs() const {
  std::vector<Array> arrays;
  arrays.reserve(outputs_.size());
  for (const Tensor& output : outputs_) arrays.push_back(output.read());
  return arrays;
}

}  // namespace yoke::detail
