#include "yoke/layers/conv.hpp"

#include <fmt/core.h>

#include "yoke/graph/operations/conv.hpp"
#include "yoke/graph/operations/windows.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace {

template <class Conv>
std::vector<Key> keys_of(Conv& conv) {
  return {{"filters", &conv.filters, Key::required},
          {"kernel", &conv.kernel, Key::required},
          {"stride", &conv.stride},
          {"padding", &conv.padding},
          {"dilation", &conv.dilation},
          {"groups", &conv.groups},
          {"bias", &conv.bias}};
}

/// Checks the options, before weights are shaped after them.
template <class Conv>
ops::ConvOptions options_of(const Conv& conv, const Value& x) {
  detail::require_at_least("filters", conv.filters, 1);
  detail::require_groups(conv.groups, conv.filters, x);
  detail::checked_window(conv.kernel, conv.stride, conv.padding, conv.dilation);
  return {conv.stride, conv.padding, conv.dilation, conv.groups};
}

/// The weight, which has this shape, and the bias.
template <class Conv>
std::pair<Value, Value> parameters_of(const Conv& conv, Scope& scope, const Shape& shape) {
  const Init init = Init::for_fan_in(shape.sample().size());
  return {scope.filter_parameter("weight", shape, init),
          conv.bias ? scope.parameter("bias", {conv.filters}, init) : Value()};
}

}  // namespace

std::vector<Key> Conv1d::keys() { return keys_of(*this); }

Value Conv1d::operator()(Scope& scope, const Value& x) const {
  if (x.rank() != 2) {
    throw InputError(fmt::format("it takes [channels,length], but its input is {}; put a reshape layer before it",
                                 to_string(x.shape())));
  }
  const ops::ConvOptions options = options_of(*this, x);
  const auto [w, b] = parameters_of(*this, scope, {filters, x.shape()[0] / groups, kernel});
  return ops::conv1d(x, w, b, options);
}

std::vector<Key> Conv2d::keys() { return keys_of(*this); }

Value Conv2d::operator()(Scope& scope, const Value& x) const {
  const Index channels = detail::image_shape(x)[0];
  const ops::ConvOptions options = options_of(*this, x);
  const auto [w, b] = parameters_of(*this, scope, {filters, channels / groups, kernel.height, kernel.width});
  return ops::conv2d(x, w, b, options);
}

std::vector<Key> ConvTranspose2d::keys() {
  std::vector<Key> all = keys_of(*this);
  all.push_back({"output_padding", &output_padding});
  return all;
}

Value ConvTranspose2d::operator()(Scope& scope, const Value& x) const {
  const Index channels = detail::image_shape(x)[0];
  const ops::ConvOptions options = options_of(*this, x);
  const auto [w, b] = parameters_of(*this, scope, {channels, filters / groups, kernel.height, kernel.width});
  return ops::conv_transpose2d(x, w, b, options, output_padding);
}

}  // namespace yoke
