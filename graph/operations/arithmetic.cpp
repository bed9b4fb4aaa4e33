// The public elementwise operations, as primitives and formulas.

#include <algorithm>
#include <numbers>

#include "yoke/graph/operations/elementwise.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace {

using detail::Primitive;

Value apply(Primitive primitive, const std::vector<ValueOrNumber>& operands) {
  const auto first = std::ranges::find_if(operands, [](const ValueOrNumber& x) { return static_cast<bool>(x.value); });
  if (first == operands.end()) throw InputError("an operation needs a Value among its operands, not only numbers");
  return detail::apply(first->value.graph(), primitive, operands);
}

}  // namespace

Value operator-(const Value& x) { return apply(Primitive::negative, {x}); }
Value operator+(const ValueOrNumber& a, const ValueOrNumber& b) { return apply(Primitive::add, {a, b}); }
Value operator-(const ValueOrNumber& a, const ValueOrNumber& b) { return apply(Primitive::subtract, {a, b}); }
Value operator*(const ValueOrNumber& a, const ValueOrNumber& b) { return apply(Primitive::multiply, {a, b}); }
Value operator/(const ValueOrNumber& a, const ValueOrNumber& b) { return apply(Primitive::divide, {a, b}); }
Value operator<(const ValueOrNumber& a, const ValueOrNumber& b) { return apply(Primitive::less, {a, b}); }
Value operator<=(const ValueOrNumber& a, const ValueOrNumber& b) { return apply(Primitive::less_equal, {a, b}); }
Value operator>(const ValueOrNumber& a, const ValueOrNumber& b) { return b < a; }
Value operator>=(const ValueOrNumber& a, const ValueOrNumber& b) { return b <= a; }

namespace ops {

Value abs(const Value& x) { return apply(Primitive::abs, {x}); }
Value sign(const Value& x) { return apply(Primitive::sign, {x}); }
Value floor(const Value& x) { return apply(Primitive::floor, {x}); }
Value square(const Value& x) { return x * x; }
Value sqrt(const Value& x) { return apply(Primitive::sqrt, {x}); }
Value rsqrt(const Value& x) { return apply(Primitive::rsqrt, {x}); }
Value exp(const Value& x) { return apply(Primitive::exp, {x}); }
Value log(const Value& x) { return apply(Primitive::log, {x}); }
Value log1p(const Value& x) { return apply(Primitive::log1p, {x}); }
Value sin(const Value& x) { return apply(Primitive::sin, {x}); }
Value cos(const Value& x) { return apply(Primitive::cos, {x}); }
Value erf(const Value& x) { return apply(Primitive::erf, {x}); }
Value pow(const ValueOrNumber& base, const ValueOrNumber& exponent) { return apply(Primitive::pow, {base, exponent}); }
Value maximum(const ValueOrNumber& a, const ValueOrNumber& b) { return apply(Primitive::maximum, {a, b}); }
Value minimum(const ValueOrNumber& a, const ValueOrNumber& b) { return apply(Primitive::minimum, {a, b}); }
Value equal(const ValueOrNumber& a, const ValueOrNumber& b) { return apply(Primitive::equal, {a, b}); }

Value where(const Value& condition, const ValueOrNumber& a, const ValueOrNumber& b) {
  return apply(Primitive::where, {condition, a, b});
}

// Unlike maximum and minimum, it passes the whole gradient at a bound.
Value clamp(const Value& x, double least, double most) {
  const Value raised = where(x < least, least, x);
  return where(raised > most, most, raised);
}

Value relu(const Value& x) { return apply(Primitive::relu, {x}); }
Value leaky_relu(const Value& x, double slope) { return where(x > 0, x, slope * x); }
Value sigmoid(const Value& x) { return apply(Primitive::sigmoid, {x}); }
Value tanh(const Value& x) { return apply(Primitive::tanh, {x}); }
Value silu(const Value& x) { return x * sigmoid(x); }
Value softplus(const Value& x) { return maximum(x, 0) + log1p(exp(-abs(x))); }
Value gelu(const Value& x) { return x * (0.5 + 0.5 * erf(x * (std::numbers::sqrt2 / 2))); }

Value gelu_tanh(const Value& x) {
  constexpr double root_of_2_over_pi = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x * (0.5 + 0.5 * tanh(root_of_2_over_pi * (x + 0.044715 * (x * x * x))));
}

}  // namespace ops
}  // namespace yoke
