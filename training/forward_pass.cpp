#include "yoke/training/forward_pass.hpp"

#include "yoke/graph/operations/batch.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/schedulers/planner/cut.hpp"

namespace yoke::detail {
namespace {

Array copy_of(const Array& array) {
  if (!array) return {};
  Array copy(array.dtype(), array.shape());
  std::ranges::copy(array.bytes(), copy.bytes().begin());
  return copy;
}

}  // namespace

ForwardPass::ForwardPass(const Model& model, const Dataset& example)
    : inputs_{.features = copy_of(example.features), .lengths = copy_of(example.lengths), .scaling = example.scaling},
      feed_(model, inputs_, {.batch = example.size(), .training = false}),
      execution_(model.runtime().engine(), model.runtime().devices()) {
  const StepGraph step({model.precision()}, [&](Graph& graph, const Cutting& cutting) {
    set_step(graph, Tensor(model.runtime(), Array(DType::i64, {1})));
    const Value last = apply_model(graph, model, feed_.add_to(graph).inputs).outputs[0];
    graph.origin = {"outputs"};
    const Value y = convert_sample(last, {});
    outputs_ = Tensor(model.runtime(), y.dtype(), y.shape().batched(example.size()));
    store(y, outputs_);
    optimize_forward(graph, cutting, {});
  });
  CallGraph calls(model.runtime(), {example.size()}, true);
  step.record(calls);
  program_ = execution_.compile(cut(calls, Grain::step).runs);
}

bool ForwardPass::suits(const Dataset& batch) const {
  return batch.features.dtype() == inputs_.features.dtype() && batch.features.shape() == inputs_.features.shape() &&
         batch.lengths.dtype() == inputs_.lengths.dtype() && batch.lengths.shape() == inputs_.lengths.shape() &&
         batch.scaling.scale == inputs_.scaling.scale && batch.scaling.shift == inputs_.scaling.shift;
}

Array ForwardPass::run(const Dataset& batch) {
  const Engine::Awake awake(execution_.engine());
  std::ranges::copy(batch.features.bytes(), inputs_.features.bytes().begin());
  std::ranges::copy(batch.lengths.bytes(), inputs_.lengths.bytes().begin());
  feed_.refresh();
  execution_.submit(program_);
  execution_.wait();
  return outputs_.read();
}

}  // namespace yoke::detail
