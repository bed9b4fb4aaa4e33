#pragma once

#include <array>
#include <vector>

namespace yoke::detail {

/// What an expression is made of. Each means what its namesake in PyTorch means, for NaN too. Comparisons give 0 or 1.
enum class Primitive {
  // Without operands
  input,
  constant,
  // One operand
  negative,
  abs,
  sign,
  floor,
  exp,
  log,
  log1p,
  sqrt,
  rsqrt,
  sin,
  cos,
  erf,
  tanh,
  sigmoid,
  relu,
  // Two operands
  add,
  subtract,
  multiply,
  divide,
  pow,
  maximum,
  minimum,
  less,
  less_equal,
  equal,
  // Three operands
  where,
  hardtanh,
};

constexpr int arity(Primitive primitive) {
  return (primitive >= Primitive::negative) + (primitive >= Primitive::add) + (primitive >= Primitive::where);
}

/// One step of an expression.
struct Instruction {
  Primitive primitive;
  std::array<int, 3> operands{};  ///< the positions of earlier instructions; for `input`, which input
  double constant = 0;

  bool operator==(const Instruction&) const = default;
};

/// A function of a few numbers. Its last instruction gives the result.
using Expression = std::vector<Instruction>;

}  // namespace yoke::detail
