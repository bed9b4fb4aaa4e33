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

/// The gradient of the activation's input. A ReLU that is off stops even an infinite `dy`.
template <class T>
YOKE_HOST_DEVICE T gradient_of(FusedActivation activation, T y, T dy) {
  // Selections, since branches would make the loads of a sum's terms wait for each other.
  const T of_relu = y <= 0 ? 0 : dy, of_sigmoid = y * (1 - y);
  T derivative = activation == FusedActivation::tanh ? 1 - y * y : 1;
  derivative = activation == FusedActivation::sigmoid ? of_sigmoid : derivative;
  return activation == FusedActivation::relu ? of_relu : dy * derivative;
}

}  // namespace yoke::detail
