#pragma once

#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

/// The activations that another codelet can end with: those whose derivative follows from their output.
enum class FusedActivation { none, relu, sigmoid, tanh };

template <class T>
YOKE_HOST_DEVICE T value_of(FusedActivation activation, T x) {
  if (activation == FusedActivation::relu) return x < 0 ? 0 : x;
  if (activation == FusedActivation::sigmoid) return sigmoid(x);
  return activation == FusedActivation::tanh ? std::tanh(x) : x;
}

template <class T>
YOKE_HOST_DEVICE T derivative_of(FusedActivation activation, T y) {
  // Selections, since branches would make the loads of a sum's terms wait for each other.
  const T of_relu = y <= 0 ? 0 : 1, of_sigmoid = y * (1 - y);
  T derivative = activation == FusedActivation::tanh ? 1 - y * y : 1;
  derivative = activation == FusedActivation::relu ? of_relu : derivative;
  return activation == FusedActivation::sigmoid ? of_sigmoid : derivative;
}

}  // namespace yoke::detail
