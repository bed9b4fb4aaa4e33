#pragma once

#include "yoke/layers/scope.hpp"
#include "yoke/runtime/tensor.hpp"
#include "yoke/runtime/tensor_source.hpp"

namespace yoke::detail {

/// One entry of a state dict.
struct ModelParameter {
  std::string name;   ///< such as "3.weight"
  std::string layer;  ///< whose trained parameters lie side by side on one handle
  ValueType type;
  Init init;
  bool is_trained = true;  ///< false for a buffer
  bool is_read = true;     ///< false if the outputs do not depend on it
  Tensor tensor;           ///< none until a Model holds it
};

// These go a few rows at a time, so that a large tensor is never held twice.

/// The values of a tensor that is stored like `type`, in PyTorch's order.
TensorSource source_of(const Tensor& tensor, const ValueType& type);
void write(const Tensor& tensor, const ValueType& type, const TensorSource& values);

}  // namespace yoke::detail
