#pragma once

#include <functional>

#include <nlohmann/json.hpp>

#include "yoke/layers/scope.hpp"

namespace yoke::detail {

/// Finds the value that a name such as "%3" stands for.
using FindValue = std::function<Value(const std::string& name)>;

/// Applies an operation that is written as a list: its name, and then its arguments in the order of graph/ops.hpp.
/// Throws InputError for an unknown operation or an argument of the wrong kind.
Value apply_listed_call(const nlohmann::ordered_json& call, Scope& scope, const FindValue& find);

/// The type that `to_string` spells so. Every floating-point type stands for `real`.
DType listed_dtype(const std::string& name, DType real);
Shape listed_shape(const nlohmann::ordered_json& extents);

}  // namespace yoke::detail
