#include "yoke/layers/setup.hpp"

#include <cmath>

#include <fmt/core.h>

#include "yoke/layers/node.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {

using Role = detail::Slot::Role;

Init Init::for_fan_in(Index inputs) { return {.spread = 1 / std::sqrt(static_cast<double>(inputs))}; }

const Shape& Setup::input() const { return node_.input; }

const Shape& Setup::image_input() const {
  if (input().rank() != 3) {
    throw InputError(
        fmt::format("it takes images, [channels,height,width], but its input is {}; put a reshape layer before it",
                    to_string(input())));
  }
  return input();
}

Index Setup::features() const { return input().back(); }

void Setup::parameter(std::string name, const Shape& shape, Init init) {
  node_.slots.push_back({std::move(name), shape, Role::parameter, init});
}

void Setup::filter_parameter(std::string name, const Shape& shape, Init init) {
  if (shape.rank() != 4) throw InputError(fmt::format("the filters '{}' need 4 axes, not {}", name, to_string(shape)));
  node_.slots.push_back({std::move(name), shape, Role::filter_parameter, init});
}

void Setup::buffer(std::string name, const Shape& shape, double value, bool counts) {
  node_.slots.push_back({std::move(name), shape, counts ? Role::counter : Role::buffer, {.centre = value}});
}

Shape Setup::sequence(const std::string& name, const std::vector<Layer>& layers) {
  const auto& nodes =
      node_.sequences.emplace_back(name, detail::set_up(layers, input(), fmt::format("{}.{}.", node_.path, name)))
          .second;
  return nodes.empty() ? input() : nodes.back().output;
}

void Setup::require_at_least(std::string_view option, double value, double least) {
  if (!(value >= least)) throw InputError(fmt::format("'{}' must be at least {}, not {}", option, least, value));
}

}  // namespace yoke
