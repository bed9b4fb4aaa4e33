#include "yoke/layers/join.hpp"

#include <numeric>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"

namespace yoke {
namespace {

void require_several(const std::vector<Value>& inputs) {
  if (inputs.size() < 2) throw InputError("it joins two or more inputs; list their names in 'from'");
}

template <class Combine>
Value fold(const std::vector<Value>& inputs, const Combine& combine) {
  require_several(inputs);
  return std::accumulate(inputs.begin() + 1, inputs.end(), inputs[0], combine);
}

}  // namespace

Value Add::operator()(Scope&, const std::vector<Value>& inputs) const { return fold(inputs, std::plus{}); }

Value Mul::operator()(Scope&, const std::vector<Value>& inputs) const { return fold(inputs, std::multiplies{}); }

Value Concat::operator()(Scope&, const std::vector<Value>& inputs) const {
  require_several(inputs);
  return ops::concat(inputs, axis);
}

Value Residual::operator()(Scope& scope, const Value& x) const {
  if (layers.empty()) throw InputError("'layers' is empty; give it the layers whose output is added to the shortcut's");
  const Value main = scope.sequence("layers", layers, x), bypass = scope.sequence("shortcut", shortcut, x);
  if (main.shape() == bypass.shape()) return main + bypass;
  throw InputError(shortcut.empty() ? fmt::format("its layers give {0}, which cannot be added to its input {1}; make "
                                                  "them keep the shape, or add a 'shortcut' that gives {0}",
                                                  to_string(main.shape()), to_string(bypass.shape()))
                                    : fmt::format("its layers give {} but its shortcut gives {}; make them agree",
                                                  to_string(main.shape()), to_string(bypass.shape())));
}

}  // namespace yoke
