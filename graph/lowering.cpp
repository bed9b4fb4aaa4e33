#include "yoke/graph/lowering.hpp"

#include <ranges>

#include "yoke/codelets/elementwise/convert.hpp"
#include "yoke/codelets/elementwise/elementwise.hpp"
#include "yoke/codelets/elementwise/sum.hpp"
#include "yoke/graph/operations/batch.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/graph/passes/fusion.hpp"
#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::detail {

void lower(const Graph& graph, CallGraph& calls) {
  for (int shard = 0; shard < calls.shards(); ++shard) Lowering(graph, calls, shard).emit(graph.nodes);
}

Lowering::Lowering(const Graph& graph, CallGraph& calls, int shard)
    : graph_(graph), calls_(calls), shard_(shard), samples_(calls.samples(shard)), tensors_(graph.value_count()) {
  find_homes(graph.nodes);
}

void Lowering::find_homes(std::span<const Node> nodes) {
  for (const Node& node : std::views::reverse(nodes)) {
    if (const auto* fused = node.as<op::InOneKernel>()) find_homes(fused->parts);
    if (node.as<op::View>() && homes_.contains(node.outputs[0].id()))
      homes_.try_emplace(node.inputs[0].id(), homes_.at(node.outputs[0].id()));
    if (!node.as<op::Pack>()) continue;
    Index offset = 0;
    for (const Value& part : node.inputs) {
      homes_.try_emplace(part.id(), Home{node.outputs[0], offset});
      offset += part.shape().size();
    }
  }
}

void Lowering::emit(std::span<const Node> nodes) {
  for (const Node& node : nodes) {
    if (node.origin.whole_batch && shard_ + 1 < calls_.shards()) continue;
    calls_.select(node.origin.whole_batch ? CallGraph::whole_batch : shard_);
    Emitter emitter(*this, node);
    emitter.label();
    if (EmitBackward backward = node.operation->emit(emitter)) backwards_[node.outputs[0].id()] = std::move(backward);
  }
}

Tensor Lowering::tensor_of(const Value& value) const {
  if (!value) return {};
  const Tensor& leaf = graph_.tensor_of(value);
  if (!leaf) return tensors_[value.id()];
  const ValueType& type = value.type();
  return leaf.part(type.is_per_sample() ? samples_.offset * type.shape.size() : 0, type.stored(samples_.count));
}

void Lowering::bind(const Value& value, const Tensor& tensor) {
  if (value) tensors_[value.id()] = tensor.reshaped(value.type().stored(samples_.count));
}

Tensor Lowering::allocate(const Value& value) {
  if (!value) return {};
  if (!tensors_[value.id()]) {
    const Shape shape = value.type().stored(samples_.count);
    const auto home = homes_.find(value.id());
    bind(value, home == homes_.end() ? calls_.temporary(value.dtype(), shape)
                                     : allocate(home->second.whole).part(home->second.offset, shape));
  }
  return tensors_[value.id()];
}

Tensor Lowering::working_copy(const Tensor& weights) {
  if (!weights) return {};
  Tensor& copy = working_copies_[weights.storage().get()];
  if (!copy) {
    const Shape all{static_cast<Index>(weights.storage()->bytes() / sizeof(float))};
    copy = calls_.temporary(DType::bf16, all);
    calls_.call<Convert<float, BFloat16>>(Tensor(weights.storage(), DType::f32, all), copy);
  }
  return copy.part(static_cast<Index>(weights.offset() / sizeof(float)), weights.shape());
}

Tensor Emitter::output_or_scratch(int position, const Tensor& model) const {
  return node_.outputs[position] || !model ? output(position) : like(model);
}

void Emitter::copy(const Tensor& from, const Tensor& to) const {
  if (to.dtype() == DType::f32 || to.dtype() == DType::f64)
    return calls().call<Sum>(to.dtype(), from, Tensor(), Tensor(), Tensor(), to);
  calls().add(elementwise_call("copy", {{Primitive::input}}, std::array{Strided{from, {1}}}, to.reshaped({to.size()})));
}

void Emitter::once_per_step(const std::function<void()>& record) const {
  if (calls().selected() != 0) return;
  calls().select(CallGraph::whole_batch);
  record();
  calls().select(0);
}

}  // namespace yoke::detail
