#pragma once

#include "yoke/graph/ops.hpp"

// Operations over [steps, features]. Each gives the last valid step's output, or with `every_step` all of them, which
// are zero in a sequence's padding.
namespace yoke::detail {

/// `weights` holds PyTorch's weight_ih, weight_hh, bias_ih and bias_hh.
Value lstm(const Value& x, const std::vector<Value>& weights, bool every_step);
Value gru(const Value& x, const std::vector<Value>& weights, bool every_step);
Value gated_scan(const Value& x, bool every_step);

/// The lengths of the sequences that `x` holds; none if all are whole. Throws InputError unless they count its
/// first axis.
Value lengths_of(const Value& x);

}  // namespace yoke::detail
