#pragma once

#include <span>

#include "yoke/layers/layer.hpp"

namespace yoke::detail {

/// One entry of a state dict.
struct Slot {
  enum class Role { parameter, filter_parameter, buffer, counter };

  std::string name;
  Shape shape;  ///< in PyTorch's order
  Role role;
  Init init;
  Tensor tensor;  ///< a part of one of the layer's two handles

  bool is_trained() const { return role == Role::parameter || role == Role::filter_parameter; }
  /// This slot's part of a flat tensor that is laid out like the layer's parameters, such as their gradient.
  Tensor part_of(const Tensor& flat) const;
  /// Copy a tensor shaped like `tensor` from and to PyTorch's order.
  Array read(const Tensor& from) const;
  void write(const Tensor& to, const Array& values) const;
};

/// A layer in its place in a model.
struct LayerNode {
  Layer layer;
  std::string path;     ///< "3", or "3.layers.0" inside another layer
  Shape input, output;  ///< of one sample, in PyTorch's order
  std::vector<Slot> slots;
  Tensor parameters;  ///< all its trained slots, flat
  std::vector<std::pair<std::string, std::vector<LayerNode>>> sequences;

  const Slot* find(std::string_view name) const;
  /// Whether it or a layer inside it has parameters.
  bool is_trained() const;
};

/// Checks that the layers fit together on `input`. Their paths start with `prefix`.
std::vector<LayerNode> set_up(std::span<const Layer> layers, Shape input, const std::string& prefix = "");

/// Visits nodes and the nodes inside them, in the order of a state dict.
template <class Nodes, class Visit>
void for_each_node(Nodes& nodes, const Visit& visit) {
  for (auto& node : nodes) {
    visit(node);
    for (auto& [name, inner] : node.sequences) for_each_node(inner, visit);
  }
}

/// The shape of `count` samples as codelets see them, which for images is channels-last.
Shape inner_shape(const Shape& sample, Index count);

}  // namespace yoke::detail
