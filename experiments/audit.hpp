#pragma once

#include <map>

#include "yoke/data/dataset.hpp"
#include "yoke/layers/architecture.hpp"
#include "yoke/training/train_options.hpp"

namespace yoke {

/// How far two devices' results for one call lie apart, as a fraction of the largest value in the tensor.
struct Difference {
  enum class Pass { output, gradient, update };

  std::string label, codelet;
  Pass pass;
  double value;  ///< infinite if only one device gave a finite number
};

struct AuditOptions {
  Precision precision = Precision::f32;
  TrainOptions train;               ///< the grain is always `layer`, with one shard
  std::optional<double> tolerance;  ///< by default 1e-9 in f64, 1e-3 in f32, and 3e-2 in the shorter types
};

/// Where each operator of a training step ran, and whether two devices compute the same.
struct Audit {
  /// Stands for the codelet in a gradient's difference from its finite differences, which needs no second worker.
  static constexpr auto finite_differences = "finite differences";

  struct Operator {
    std::string label, codelet;  ///< such as "0.forward" and "conv2d_forward"
    std::vector<Shape> inputs, outputs;
    std::map<std::string, Index> runs;  ///< by worker
    std::string worker;                 ///< the one that ran it most often
    double predicted_us;                ///< for that kind of worker, before any of these steps
    double measured_us;                 ///< the median there
    Index bytes_moved;                  ///< in a step
  };

  std::vector<Operator> operators;
  Index batch = 0, steps = 0;
  bool emulated = false;

  std::vector<std::string> compared;  ///< two workers, or none if there is only one device
  /// For each gradient that finite differences contradict, for the plain calls, and for those of a fused step.
  std::vector<Difference> differences;
  double tolerance = 0;

  std::optional<Difference> largest(Difference::Pass pass) const;
  /// The differences past the tolerance.
  std::vector<Difference> disagreements() const;
  /// The worker that ran each label most often: what the `fixed` policy reads.
  std::map<std::string, std::string> placement() const;
};

/// Trains briefly on the first four batches of `data`, or on random samples: what `yoke audit` does.
Audit audit(const Runtime& runtime, const Architecture& architecture, const AuditOptions& options = {},
            const Dataset& data = {});

}  // namespace yoke
