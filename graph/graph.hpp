#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "yoke/graph/value.hpp"
#include "yoke/runtime/codelet.hpp"

namespace yoke::detail {

class Emitter;
struct Node;

/// Emits the backward pass of an operation that has codelets for it. Output i of `back` is the gradient of input i.
using EmitBackward = std::function<void(Emitter& back, const Tensor& dy)>;

/// What a node computes. The function that adds it to a graph holds its shape rule.
class Operation {
 public:
  virtual ~Operation() = default;

  /// Records the codelet calls for one shard.
  virtual EmitBackward emit(Emitter& emitter) const = 0;
  /// The derivative rule: adds operations that give the gradient of each wanted input from `dy`, that of the output.
  /// A gradient may be empty for zero, and may keep the axes and the batch along which its input was broadcast.
  /// By default it adds one operation, which runs what `emit` returned.
  virtual std::vector<Value> vjp(const Node& node, const Value& dy, const std::vector<bool>& wanted) const;
  /// Whether it changes state that outlives the step, and so must run even if nothing reads its output.
  virtual bool has_effect() const { return false; }
  /// Whether its codelets can add `Emitter::residual` to its first output, and then apply a ReLU if that is asked for.
  virtual bool takes_residual(const Node&, bool /*then_relu*/) const { return false; }
  /// Whether its backward codelets can add one to the gradient of its first input.
  virtual bool backward_takes_residual() const { return false; }
};

/// The layers and the part of a step that a node belongs to.
struct NodeOrigin {
  std::string layer;      ///< such as "3", "3.layers.0" or "loss"
  std::string_view type;  ///< of that layer
  Phase phase = Phase::other;
  bool whole_batch = false;  ///< whether it runs once, after every shard
  std::string last_layer;    ///< if several were fused

  /// What reports call it, such as "0-2.forward".
  std::string label() const;
  /// The origin of a fusion from this node's layer to that of `last`.
  NodeOrigin through(const NodeOrigin& last) const;
  bool operator==(const NodeOrigin&) const = default;
};

/// One use of an operation. Optional inputs, and outputs that are not wanted, are empty.
struct Node {
  std::shared_ptr<const Operation> operation;
  std::vector<Value> inputs, outputs;
  NodeOrigin origin;

  template <class Op>
  const Op* as() const {
    return dynamic_cast<const Op*>(operation.get());
  }
};

/// Positions that must be whole numbers from `least` to below `end`, or else `ignored`.
struct PositionRange {
  Value positions;
  Index least, end;
  std::string_view noun;  ///< what a message calls one, such as "token"
  std::optional<Index> ignored;
  NodeOrigin origin;
};

/// The operations of one step, for any shard, in an order in which they can run.
class Graph {
 public:
  struct Options {
    Precision precision = Precision::f32;
    bool training = false;
    std::uint64_t seed = 0;
  };

  explicit Graph(const Options& chosen) : options(chosen) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  /// The type that the model computes in.
  DType real() const { return stored_type(options.precision); }
  /// Whether products, and the values between them, are stored as bf16.
  bool is_mixed() const { return options.precision == Precision::bf16; }

  /// A value that no node computes yet.
  Value new_value(const ValueType& type);
  /// A value that `tensor` holds when the step starts: for the whole batch, if it is per sample.
  Value leaf(const ValueType& type, const Tensor& tensor);
  void bind(const Value& leaf, const Tensor& tensor) { values_[leaf.id()].tensor = tensor; }

  /// Adds a node, and returns its output.
  template <class Op>
  Value add(Op operation, std::vector<Value> inputs, const ValueType& output) {
    return add_node(std::make_shared<Op>(std::move(operation)), std::move(inputs), {new_value(output)}).outputs[0];
  }
  /// Adds a node that has only an effect.
  template <class Op>
  void add(Op operation, std::vector<Value> inputs) {
    add_node(std::make_shared<Op>(std::move(operation)), std::move(inputs), {});
  }
  const Node& add_node(std::shared_ptr<const Operation> operation, std::vector<Value> inputs,
                       std::vector<Value> outputs);

  /// The node that computes a value, or null for a leaf. Adding a node moves it.
  const Node* writer(const Value& value) const;

  int value_count() const { return static_cast<int>(values_.size()); }
  const ValueType& type_of(int id) const { return values_[id].type; }
  /// None unless the value is a leaf.
  const Tensor& tensor_of(const Value& value) const { return values_[value.id()].tensor; }

  /// Whether a value was computed from the input that `lengths` describes.
  bool follows_lengths(const Value& value) const { return value && values_[value.id()].follows_lengths; }
  void set_follows_lengths(const Value& value) { values_[value.id()].follows_lengths = true; }

  const Options options;
  Value step;         ///< i64 [1]: the number of this step, from which random numbers follow
  Value lengths;      ///< i32: the valid steps of each sample; none if all are whole
  Index steps = 0;    ///< of the sequences that `lengths` describes
  NodeOrigin origin;  ///< of the nodes that are added next
  std::vector<Node> nodes;
  std::vector<PositionRange> ranges;

 private:
  struct Entry {
    ValueType type;
    Tensor tensor;
    bool follows_lengths = false;
  };

  std::deque<Entry> values_;  // which never move, so that a reference to a shape stays valid
};

}  // namespace yoke::detail
