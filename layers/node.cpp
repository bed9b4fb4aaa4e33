#include "yoke/layers/node.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/machine.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

/// An error that already names its layer, so that the layers around it do not add theirs.
struct LayerError : InputError {
  using InputError::InputError;
};

/// to[n,j,i] = from[n,i,j]
Array transposed(const Array& from, Index rows, Index columns, const Shape& shape) {
  Array to(from.dtype(), shape);
  visit_dtype(from.dtype(), [&]<class T>(T) {
    const std::span<T> source = from.as<T>(), target = to.as<T>();
    for (std::size_t start = 0; start < source.size(); start += rows * columns) {
      for (Index i = 0; i < rows; ++i) {
        for (Index j = 0; j < columns; ++j) target[start + j * rows + i] = source[start + i * columns + j];
      }
    }
  });
  return to;
}

void check_size(const LayerNode& node) {
  // Doubles cannot overflow, and a variable number of steps counts as one.
  const auto count = [](const Shape& shape) {
    double product = 1;
    for (const Index extent : shape) product *= static_cast<double>(std::abs(extent));
    return product;
  };
  const auto memory = static_cast<double>(physical_memory());
  for (const Slot& slot : node.slots) {
    if (count(slot.shape) * sizeof(float) <= memory) continue;
    throw InputError(fmt::format(
        "its {} of shape {} is larger than this machine's {} of memory; make the layer or its input {} smaller",
        slot.name, to_string(slot.shape), format_bytes(physical_memory()), to_string(node.input)));
  }
  if (count(node.output) >= 0x1p31) {
    throw InputError(
        fmt::format("one sample's output {} has 2^31 values or more; make the layer or its input {} smaller",
                    to_string(node.output), to_string(node.input)));
  }
}

}  // namespace

Tensor Slot::part_of(const Tensor& flat) const {
  return flat.part(static_cast<Index>(tensor.offset() / size_of(tensor.dtype())), tensor.shape());
}

Array Slot::read(const Tensor& from) const {
  return role == Role::filter_parameter ? transposed(from.read(), shape[2] * shape[3], shape[1], shape) : from.read();
}

void Slot::write(const Tensor& to, const Array& values) const {
  to.write(role == Role::filter_parameter ? transposed(values, shape[1], shape[2] * shape[3], to.shape()) : values);
}

const Slot* LayerNode::find(std::string_view name) const {
  const auto slot = std::ranges::find(slots, name, &Slot::name);
  return slot == slots.end() ? nullptr : &*slot;
}

bool LayerNode::is_trained() const {
  return std::ranges::any_of(slots, &Slot::is_trained) || std::ranges::any_of(sequences, [](const auto& sequence) {
           return std::ranges::any_of(sequence.second, &LayerNode::is_trained);
         });
}

std::vector<LayerNode> set_up(std::span<const Layer> layers, Shape input, const std::string& prefix) {
  std::vector<LayerNode> nodes;
  for (const Layer& layer : layers) {
    LayerNode node{layer, prefix + std::to_string(nodes.size()), input};
    try {
      Setup setup(node);
      input = node.output = layer.set_up(setup);
      check_size(node);
    } catch (const LayerError&) {
      throw;
    } catch (const InputError& error) {
      throw LayerError(fmt::format("layer {} ({}): {}", node.path, layer.type(), error.what()));
    }
    nodes.push_back(std::move(node));
  }
  return nodes;
}

Shape inner_shape(const Shape& sample, Index count) {
  return sample.rank() == 3 ? Shape{count, sample[1], sample[2], sample[0]} : sample.batched(count);
}

}  // namespace yoke::detail
