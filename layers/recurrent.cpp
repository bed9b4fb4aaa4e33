#include "yoke/layers/recurrent.hpp"

#include <fmt/core.h>

#include "yoke/graph/operations/recurrent.hpp"
#include "yoke/graph/operations/windows.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace {

Index checked_features(const Value& x, int units) {
  detail::require_at_least("units", units, 1);
  if (x.rank() == 2) return x.shape()[1];
  throw InputError(fmt::format(
      "it takes sequences, [steps,features], but its input is {}; put a reshape layer before it{}",
      to_string(x.shape()), x.rank() == 1 ? ", or set 'return_sequences' on the recurrent layer that feeds it" : ""));
}

std::vector<Value> cell_weights(Scope& scope, const Value& x, int units, Index gates) {
  const Index features = checked_features(x, units), width = gates * units;
  const Init init = Init::for_fan_in(units);
  return {scope.parameter("weight_ih_l0", {width, features}, init),
          scope.parameter("weight_hh_l0", {width, units}, init), scope.parameter("bias_ih_l0", {width}, init),
          scope.parameter("bias_hh_l0", {width}, init)};
}

}  // namespace

Value Lstm::operator()(Scope& scope, const Value& x) const {
  return detail::lstm(x, cell_weights(scope, x, units, 4), return_sequences);
}

Value Gru::operator()(Scope& scope, const Value& x) const {
  return detail::gru(x, cell_weights(scope, x, units, 3), return_sequences);
}

Value GatedScan::operator()(Scope&, const Value& x) const {
  if (const Index needed = Index{3} * units; checked_features(x, units) != needed) {
    throw InputError(
        fmt::format("{0} units take [steps,{1}], holding a, f and o, but its input is {2}; put a dense "
                    "layer of {1} units before it",
                    units, needed, to_string(x.shape())));
  }
  return detail::gated_scan(x, return_sequences);
}

}  // namespace yoke
