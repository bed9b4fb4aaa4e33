#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "yoke/layers/codelet_layer.hpp"

namespace yoke {

/// Ties a key of the model file to a member of a layer.
struct Key {
  static constexpr bool required = true;

  const char* name;
  std::variant<bool*, int*, double*, Size2*, std::optional<Size2>*, Shape*, std::vector<Layer>*, Upsampling*> member;
  bool is_required = false;
};

/// A layer is a struct of its options with a `type`, its name in model files and messages. It may have `keys()`, the
/// options that a model file may set, and the only ones that a checkpoint keeps. It computes in one of three ways:
///  - `Value operator()(Scope&, const Value& x)`, from operations;
///  - the same for a `std::vector<Value>`, if it takes several inputs;
///  - `set_up` and `record`, from codelets of its own.
template <class L>
concept LayerType = requires { std::string_view(L::type); } &&
                    (std::is_invocable_r_v<Value, const L&, Scope&, const Value&> ||
                     std::is_invocable_r_v<Value, const L&, Scope&, const std::vector<Value>&> || CodeletLayer<L>);

namespace detail {
/// Throws InputError unless there is exactly one.
const Value& only_input(const std::vector<Value>& inputs);
}  // namespace detail

/// Holds a layer of any type, by value, and its place in a list of layers.
class Layer {
 public:
  template <LayerType L>
  Layer(L layer) : self_(std::make_shared<Holder<L>>(std::move(layer))) {}
  Layer(std::string own_name, const Layer& layer, std::vector<std::string> inputs = {})
      : name(std::move(own_name)), from(std::move(inputs)), self_(layer.self_) {}

  std::string_view type() const { return self_->type(); }
  Value apply(Scope& scope, const std::vector<Value>& inputs) const { return self_->apply(scope, inputs); }
  /// Pointers to this layer's options, which stop being shared with its copies.
  std::vector<Key> keys() { return (self_ = self_->clone())->keys(); }

  /// The layer, if it is an `L`.
  template <LayerType L>
  const L* as() const {
    const auto* holder = dynamic_cast<const Holder<L>*>(self_.get());
    return holder ? &holder->layer : nullptr;
  }

  std::string name;               ///< of its output and its weights; by default its position
  std::vector<std::string> from;  ///< the names of its inputs; by default the layer before

 private:
  struct Interface {
    virtual ~Interface() = default;
    virtual std::shared_ptr<Interface> clone() const = 0;
    virtual std::string_view type() const = 0;
    virtual std::vector<Key> keys() = 0;
    virtual Value apply(Scope&, const std::vector<Value>&) const = 0;
  };

  template <class L>
  struct Holder final : Interface {
    explicit Holder(L held) : layer(std::move(held)) {}
    std::shared_ptr<Interface> clone() const override { return std::make_shared<Holder>(layer); }
    std::string_view type() const override { return L::type; }
    std::vector<Key> keys() override {
      if constexpr (requires { layer.keys(); }) return layer.keys();
      return {};
    }
    Value apply(Scope& scope, const std::vector<Value>& inputs) const override {
      if constexpr (CodeletLayer<L>) {
        return detail::apply_codelet_layer(scope, detail::only_input(inputs), detail::erased(layer));
      } else if constexpr (std::is_invocable_v<const L&, Scope&, const Value&>) {
        return layer(scope, detail::only_input(inputs));
      } else {
        return layer(scope, inputs);
      }
    }

    L layer;
  };

  std::shared_ptr<Interface> self_;
};

}  // namespace yoke
