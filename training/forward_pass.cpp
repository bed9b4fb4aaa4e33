#include "yoke/training/forward_pass.hpp"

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
    : inputs_{.features = copy_of(example.features), .lengths = example.lengths, .scaling = example.scaling},
      feed_(model, inputs_, {.batch = example.size(), .needs_targets = false}),
      execution_(model.runtime().engine(), model.runtime().devices()) {
  CallGraph graph(model.runtime(), {example.size()}, true);
  const Tensor first_step(model.runtime(), Array(DType::i64, {1}));
  const Feed::Batch batch = feed_.record(graph, first_step);
  Recorder recorder(graph, {model.precision(), false, feed_.sample()[0], 0, first_step, batch.lengths});
  const Tensor inner = recorder.record(model.nodes(), batch.x, false).y;

  graph.label("outputs");
  const Tensor y = to_pytorch_order(graph, inner);
  outputs_ = Tensor(model.runtime(), y.dtype(), y.shape());
  graph.call<KeepBatch>(y.dtype(), y, first_step, outputs_.reshaped({1, y.size()}));
  program_ = execution_.compile(cut(graph, Grain::step).runs);
}

bool ForwardPass::suits(const Dataset& batch) const {
  return batch.features.dtype() == inputs_.features.dtype() && batch.features.shape() == inputs_.features.shape() &&
         batch.lengths.shape() == inputs_.lengths.shape() && batch.scaling.scale == inputs_.scaling.scale &&
         batch.scaling.shift == inputs_.scaling.shift;
}

Array ForwardPass::run(const Dataset& batch) {
  const Engine::Awake awake(execution_.engine());
  feed_.refill(batch);
  execution_.submit(program_);
  execution_.wait();
  return outputs_.read();
}

}  // namespace yoke::detail
