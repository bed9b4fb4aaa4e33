#pragma once

#include "yoke/layers/architecture.hpp"
#include "yoke/training/batch.hpp"

namespace yoke {

/// A gradient that finite differences contradict.
struct WrongGradient {
  std::string name;  ///< of a parameter or an input
  double claimed;    ///< the derivative along a random direction, by the backward pass
  double measured;   ///< the same by a central difference
  double error;      ///< their distance, as a fraction of the gradient's size
  Device device;     ///< the first on which it is wrong
};

struct GradientCheckOptions {
  /// By default three random samples. With targets the loss is differentiated, and otherwise a random sum of the
  /// outputs.
  Batch batch;
  /// f32 suits codelets that exist only for float, and finds only gross faults.
  Precision precision = Precision::f64;
  std::optional<double> tolerance;  ///< by default 1e-6 in f64, and otherwise 0.05
};

/// Checks the gradient of every parameter and every floating-point input, at both grains, on each device that `runtime`
/// allows. Returns those that are wrong.
std::vector<WrongGradient> check_gradients(const Runtime& runtime, const Architecture& architecture,
                                           const GradientCheckOptions& options = {});

/// For example "1.weight on cuda: the backward pass gives -0.9 where finite differences give 0.3".
std::string to_string(const WrongGradient& wrong);

}  // namespace yoke
