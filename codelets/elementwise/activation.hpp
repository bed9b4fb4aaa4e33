#pragma once

#include <numbers>

#include "yoke/codelets/support/arithmetic.hpp"
#include "yoke/runtime/context.hpp"

namespace yoke::detail {

// Each function gives its value, and its derivative from the input or, where that is enough, from the output.

struct ReluFunction {
  static constexpr auto forward_name = "relu_forward", backward_name = "relu_backward";
  static constexpr bool derives_from_output = true;
  template <class T>
  YOKE_HOST_DEVICE static T value(T x, T) {
    return x < 0 ? 0 : x;
  }
  template <class T>
  YOKE_HOST_DEVICE static T derivative(T y, T) {
    return y <= 0 ? 0 : 1;
  }
};

struct LeakyReluFunction {
  static constexpr auto forward_name = "leaky_relu_forward", backward_name = "leaky_relu_backward";
  static constexpr bool derives_from_output = false;
  template <class T>
  YOKE_HOST_DEVICE static T value(T x, T slope) {
    return x > 0 ? x : slope * x;
  }
  template <class T>
  YOKE_HOST_DEVICE static T derivative(T x, T slope) {
    return x > 0 ? 1 : slope;
  }
};

struct SigmoidFunction {
  static constexpr auto forward_name = "sigmoid_forward", backward_name = "sigmoid_backward";
  static constexpr bool derives_from_output = true;
  template <class T>
  YOKE_HOST_DEVICE static T value(T x, T) {
    return sigmoid(x);
  }
  template <class T>
  YOKE_HOST_DEVICE static T derivative(T y, T) {
    return y * (1 - y);
  }
};

struct TanhFunction {
  static constexpr auto forward_name = "tanh_forward", backward_name = "tanh_backward";
  static constexpr bool derives_from_output = true;
  template <class T>
  YOKE_HOST_DEVICE static T value(T x, T) {
    return std::tanh(x);
  }
  template <class T>
  YOKE_HOST_DEVICE static T derivative(T y, T) {
    return 1 - y * y;
  }
};

/// x times the normal distribution function of x, exactly rather than through tanh.
struct GeluFunction {
  static constexpr auto forward_name = "gelu_forward", backward_name = "gelu_backward";
  static constexpr bool derives_from_output = false;
  template <class T>
  YOKE_HOST_DEVICE static T distribution(T x) {
    return (1 + std::erf(x * T(std::numbers::sqrt2 / 2))) / 2;
  }
  template <class T>
  YOKE_HOST_DEVICE static T value(T x, T) {
    return x * distribution(x);
  }
  template <class T>
  YOKE_HOST_DEVICE static T derivative(T x, T) {
    return distribution(x) + x * std::exp(-x * x / 2) * T(std::numbers::inv_sqrtpi / std::numbers::sqrt2);
  }
};

/// The activations that another codelet can end with: those whose derivative follows from their output.
enum class FusedActivation { none, relu, sigmoid, tanh };

template <class T>
YOKE_HOST_DEVICE T value_of(FusedActivation activation, T x) {
  if (activation == FusedActivation::relu) return ReluFunction::value(x, T{});
  if (activation == FusedActivation::sigmoid) return SigmoidFunction::value(x, T{});
  return activation == FusedActivation::tanh ? TanhFunction::value(x, T{}) : x;
}

template <class T>
YOKE_HOST_DEVICE T derivative_of(FusedActivation activation, T y) {
  // Selections, since branches would make the loads of a sum's terms wait for each other.
  const T relu = ReluFunction::derivative(y, T{}), sigmoid = SigmoidFunction::derivative(y, T{});
  T derivative = activation == FusedActivation::tanh ? TanhFunction::derivative(y, T{}) : 1;
  derivative = activation == FusedActivation::relu ? relu : derivative;
  return activation == FusedActivation::sigmoid ? sigmoid : derivative;
}

/// y = F(x). Only leaky ReLU uses `slope`.
template <class T, class F>
struct ActivationForward {
  static constexpr auto name = F::forward_name;
  static void cpu(CpuContext&, In<T> x, Out<T> y, T slope);
  static void cuda(CudaContext&, In<T> x, Out<T> y, T slope);
};

/// dx = dy * F', where `saved` is y or x as `F::derives_from_output` says. Without `dy` it gives F' itself.
template <class T, class F>
struct ActivationBackward {
  static constexpr auto name = F::backward_name;
  static void cpu(CpuContext&, In<T> saved, In<T> dy, Out<T> dx, T slope);
  static void cuda(CudaContext&, In<T> saved, In<T> dy, Out<T> dx, T slope);
};

#define YOKE_INSTANTIATE_ACTIVATIONS(Codelet)   \
  YOKE_INSTANTIATE(Codelet, ReluFunction);      \
  YOKE_INSTANTIATE(Codelet, LeakyReluFunction); \
  YOKE_INSTANTIATE(Codelet, SigmoidFunction);   \
  YOKE_INSTANTIATE(Codelet, TanhFunction);      \
  YOKE_INSTANTIATE(Codelet, GeluFunction)

}  // namespace yoke::detail
