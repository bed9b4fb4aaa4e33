#pragma once

#include <functional>

#include "yoke/runtime/call_graph.hpp"

namespace yoke {

class Pass;
namespace detail {
struct LayerNode;
class Recorder;
}  // namespace detail

/// A recorded forward pass.
struct Recorded {
  Tensor y;
  /// Records the backward pass, writing every `pass.gradient`, and returns dx.
  std::function<Tensor(Pass& pass, const Tensor& dy)> backward;
};

/// What a layer records one pass over one shard with. Tensors have the shard's samples on their first axis, and images
/// are [samples, height, width, channels].
class Pass {
 public:
  Pass(detail::Recorder& recorder, const detail::LayerNode& node, bool needs_input_gradient, Tensor gradient = {})
      : recorder_(recorder), node_(node), needs_input_gradient_(needs_input_gradient), gradient_(std::move(gradient)) {}

  bool training() const;
  Precision precision() const;
  DType dtype() const { return detail::stored_type(precision()); }
  Samples samples() const { return graph().samples(); }
  /// i64 [1]: the number of the current training step.
  const Tensor& step() const;
  /// A seed that is this layer's own.
  std::uint64_t seed() const;
  /// i32 [samples]: the valid steps of each sequence; none when all are whole.
  const Tensor& lengths() const;

  /// A parameter or buffer that `set_up` declared; none if it did not.
  Tensor parameter(std::string_view name) const;
  /// In a backward pass, where a parameter's gradient over this shard goes; none if there is no such parameter.
  Tensor gradient(std::string_view name) const;
  /// A new tensor for the layer's output.
  Tensor output() const;
  /// A new tensor shaped like `x`; none if nothing before this layer needs a gradient.
  Tensor input_gradient(const Tensor& x) const { return needs_input_gradient_ ? like(x) : Tensor(); }
  Tensor like(const Tensor& tensor) const { return temporary(tensor.shape(), tensor.dtype()); }
  Tensor temporary(const Shape& shape) const { return temporary(shape, dtype()); }
  Tensor temporary(const Shape& shape, DType type) const { return graph().temporary(type, shape); }

  /// Records a call of `K<float>` or `K<double>`, as the model's precision says. `Extra` follows that argument.
  template <template <class...> class K, class... Extra, class... Arguments>
  void call(const Arguments&... arguments) const {
    graph().call<K, Extra...>(dtype(), arguments...);
  }
  template <Codelet K, class... Arguments>
  void call(const Arguments&... arguments) const {
    graph().call<K>(arguments...);
  }

  /// The sum of `partial` over all shards of the batch.
  Tensor sum_over_batch(const Tensor& partial) const { return graph().sum_over_batch(partial); }
  /// Makes what `record` calls run once per step, after every shard, instead of once per shard.
  void once_per_step(const std::function<void()>& record) const;
  /// Records the inner layers that `Setup::sequence` declared. Their backward pass may give none for dx.
  Recorded sequence(std::string_view name, const Tensor& x);

 private:
  detail::CallGraph& graph() const;

  detail::Recorder& recorder_;
  const detail::LayerNode& node_;
  bool needs_input_gradient_;
  Tensor gradient_;
};

}  // namespace yoke
