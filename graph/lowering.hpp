#pragma once

#include <unordered_map>

#include "yoke/graph/graph.hpp"
#include "yoke/runtime/call_graph.hpp"

namespace yoke::detail {

/// Records a graph's codelet calls for every shard.
void lower(const Graph& graph, CallGraph& calls);

/// Turns nodes into the calls of one shard, and knows the tensor that holds each value there.
class Lowering {
 public:
  Lowering(const Graph& graph, CallGraph& calls, int shard);

  void emit(std::span<const Node> nodes);
  /// None for an empty value, and for one that has not been computed.
  Tensor tensor_of(const Value& value) const;
  void bind(const Value& value, const Tensor& tensor);
  /// The tensor that is to hold a value, made at the first request.
  Tensor allocate(const Value& value);
  /// What emitting the node with this output returned.
  const EmitBackward& backward_of(const Value& output) const { return backwards_.at(output.id()); }

  /// f32 weights as bf16. One call converts all the weights of a handle, at the first request.
  Tensor working_copy(const Tensor& weights);

  const Graph& graph() const { return graph_; }
  CallGraph& calls() const { return calls_; }

 private:
  /// A value that is computed straight into a part of another.
  struct Home {
    Value whole;
    Index offset;
  };

  void find_homes(std::span<const Node> nodes);

  const Graph& graph_;
  CallGraph& calls_;
  int shard_;
  Samples samples_;
  std::vector<Tensor> tensors_;  // by value
  std::unordered_map<int, Home> homes_;
  std::unordered_map<int, EmitBackward> backwards_;
  std::unordered_map<const Storage*, Tensor> working_copies_;
};

/// What a node adds to its first output, if anything.
struct ResidualTerm {
  Tensor tensor;
  bool then_relu = false;
};

/// What an operation records one node's calls with. A tensor's axes are in the order of memory.
class Emitter {
 public:
  Emitter(Lowering& lowering, const Node& node, ResidualTerm residual = {})
      : lowering_(lowering), node_(node), residual_(std::move(residual)) {}

  const Node& node() const { return node_; }
  Lowering& lowering() const { return lowering_; }
  CallGraph& calls() const { return lowering_.calls(); }
  Samples samples() const { return calls().samples(); }
  Precision precision() const { return lowering_.graph().options.precision; }
  DType real() const { return lowering_.graph().real(); }

  /// None if the node has no such input.
  Tensor input(int position = 0) const { return lowering_.tensor_of(node_.inputs[position]); }
  const ResidualTerm& residual() const { return residual_; }
  /// Where an output goes; none if it is not wanted.
  Tensor output(int position = 0) const { return lowering_.allocate(node_.outputs[position]); }
  /// The same, for a codelet that must write it even if it is not wanted.
  Tensor output_or_scratch(int position, const Tensor& model) const;
  /// Makes an existing tensor the output.
  void set_output(const Tensor& tensor, int position = 0) const { lowering_.bind(node_.outputs[position], tensor); }
  Tensor temporary(const Shape& shape, DType dtype) const { return calls().temporary(dtype, shape); }
  Tensor like(const Tensor& tensor) const { return temporary(tensor.shape(), tensor.dtype()); }

  /// Labels the calls that follow as this node's, and says how much arithmetic each does.
  void label(double flops = 0) const { calls().label(node_.origin.label(), node_.origin.phase, flops); }
  /// Records a call of `K<float>` or `K<double>`, as the model's precision says.
  template <template <class...> class K, class... Extra, class... Arguments>
  void call(const Arguments&... arguments) const {
    calls().call<K, Extra...>(real(), arguments...);
  }
  /// Records `K` for the type that its first argument is stored in, which may be bf16.
  template <template <class...> class K, class... Extra, class... Arguments>
  void call_on(const Tensor& first, const Arguments&... rest) const {
    first.dtype() == DType::bf16 ? call<K<BFloat16, Extra...>>(first, rest...) : call<K, Extra...>(first, rest...);
  }
  template <Codelet K, class... Arguments>
  void call(const Arguments&... arguments) const {
    calls().call<K>(arguments...);
  }
  /// Records to = from, for tensors of one type.
  void copy(const Tensor& from, const Tensor& to) const;
  /// Makes what `record` calls run once, after every shard.
  void once_per_step(const std::function<void()>& record) const;

 private:
  Lowering& lowering_;
  const Node& node_;
  ResidualTerm residual_;
};

/// A tensor as a matrix whose rows run along its last axis.
inline Tensor as_rows(const Tensor& tensor) {
  return tensor ? tensor.reshaped({tensor.size() / tensor.shape().back(), tensor.shape().back()}) : tensor;
}

}  // namespace yoke::detail
