#pragma once

#include <functional>

#include "yoke/layers/scope.hpp"
#include "yoke/runtime/call_graph.hpp"

// Layers that bring codelets of their own, and so write their own backward pass.
namespace yoke {

class Pass;
namespace detail {
class Emitter;
struct OwnCodelets;
}  // namespace detail

/// What a layer's `set_up` is given. An InputError thrown there reaches the user with the layer's position in front.
class Setup {
 public:
  Setup(const Scope& scope, const Value& x, detail::OwnCodelets& layer) : scope_(scope), x_(x), layer_(layer) {}

  /// One input sample in PyTorch's order: [features], [steps, features] or [channels, height, width].
  const Shape& input() const { return x_.shape(); }
  /// The input, if it is an image.
  const Shape& image_input() const;
  /// The size of the input's last axis.
  Index features() const;

  /// Declares trained values, under their name and shape in a state dict.
  void parameter(const std::string& name, const Shape& shape, Init init);
  /// The same for [filters, channels, height, width], which codelets then see channels-last.
  void filter_parameter(const std::string& name, const Shape& shape, Init init);
  /// Declares state that is saved but not trained. It has the model's type unless it `counts`, and is then i64.
  void buffer(const std::string& name, const Shape& shape, double value, bool counts = false);
  /// Sets up inner layers on this layer's input, for `Pass::sequence`, and returns the shape of their output.
  Shape sequence(const std::string& name, const std::vector<Layer>& layers);

  /// Throws unless an option is at least `least`.
  static void require_at_least(std::string_view option, double value, double least);

 private:
  const Scope& scope_;
  Value x_;
  detail::OwnCodelets& layer_;
};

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
  Pass(detail::Emitter& emitter, const detail::OwnCodelets& layer) : emitter_(emitter), layer_(layer) {}

  bool training() const;
  Precision precision() const;
  DType dtype() const { return detail::stored_type(precision()); }
  Samples samples() const { return calls().samples(); }
  /// i64 [1]: the number of the current training step.
  Tensor step() const;
  /// A seed that is this layer's own.
  std::uint64_t seed() const;
  /// i32 [samples]: the valid steps of each sequence; none when all are whole.
  Tensor lengths() const;

  /// A parameter or buffer that `set_up` declared; none if it did not.
  Tensor parameter(std::string_view name) const;
  /// In a backward pass, where a parameter's gradient over this shard goes; none if there is no such parameter.
  Tensor gradient(std::string_view name) const;
  /// A new tensor for the layer's output.
  Tensor output() const;
  /// A new tensor shaped like `x`; none if nothing before this layer needs a gradient.
  Tensor input_gradient(const Tensor& x) const;
  Tensor like(const Tensor& tensor) const { return temporary(tensor.shape(), tensor.dtype()); }
  Tensor temporary(const Shape& shape) const { return temporary(shape, dtype()); }
  Tensor temporary(const Shape& shape, DType type) const { return calls().temporary(type, shape); }

  /// Records a call of `K<float>` or `K<double>`, as the model's precision says. `Extra` follows that argument.
  template <template <class...> class K, class... Extra, class... Arguments>
  void call(const Arguments&... arguments) const {
    calls().call<K, Extra...>(dtype(), arguments...);
  }
  template <Codelet K, class... Arguments>
  void call(const Arguments&... arguments) const {
    calls().call<K>(arguments...);
  }

  /// The sum of `partial` over all shards of the batch.
  Tensor sum_over_batch(const Tensor& partial) const { return calls().sum_over_batch(partial); }
  /// Makes what `record` calls run once per step, after every shard, instead of once per shard.
  void once_per_step(const std::function<void()>& record) const;
  /// Records, once, the inner layers that `Setup::sequence` declared.
  Recorded sequence(std::string_view name, const Tensor& x);

 private:
  detail::CallGraph& calls() const;
  bool is_backward() const;

  detail::Emitter& emitter_;
  const detail::OwnCodelets& layer_;
};

/// Such a layer has:
///  - `set_up`, which checks the input, declares the parameters and returns the shape of one output sample;
///  - `record`, which records the forward pass and says how to record the backward pass;
///  - optionally `on_last_axis = true`, to be given images in PyTorch's order instead of channels-last.
template <class L>
concept CodeletLayer = requires(const L& layer, Setup& setup, Pass& pass, const Tensor& x) {
  { layer.set_up(setup) } -> std::convertible_to<Shape>;
  { layer.record(pass, x) } -> std::same_as<Recorded>;
};

namespace detail {

struct AnyCodeletLayer {
  std::function<Shape(Setup&)> set_up;
  std::function<Recorded(Pass&, const Tensor&)> record;
  bool on_last_axis;
};

template <CodeletLayer L>
AnyCodeletLayer erased(const L& layer) {
  return {[layer](Setup& setup) -> Shape { return layer.set_up(setup); },
          [layer](Pass& pass, const Tensor& x) { return layer.record(pass, x); }, requires {requires L::on_last_axis;
}
};  // namespace detail
}  // namespace yoke

Value apply_codelet_layer(const Scope& scope, const Value& x, AnyCodeletLayer layer);

}  // namespace detail
}  // namespace yoke
