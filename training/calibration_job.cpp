#include "yoke/training/calibration_job.hpp"

#include "yoke/data/synthetic.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/training/checkpoint.hpp"
#include "yoke/training/run_options.hpp"

namespace yoke {
namespace {

/// Images as bytes, and anything else as a standardised table.
Dataset as_from_files(SyntheticOptions options) {
  options.bytes = options.shape.rank() == 3;
  Dataset data = synthetic_dataset(options);
  if (options.bytes) return data;
  data.features = data.features.converted(DType::f64);
  data.scaling = {std::vector(options.shape.back(), 1.0), std::vector(options.shape.back(), 0.0)};
  return data;
}

}  // namespace

void detail::require_step_flags(const Flags& flags, std::string_view job) {
  require_only(flags, {"batch", "dtype", "optimizer", "momentum", "clip-norm", "augment"}, job);
}

CalibrationReport calibrate(const CalibrationJob& job) {
  detail::RunOptions options = detail::parse_flags(job.flags);
  detail::require_step_flags(job.flags, "a calibration");
  options.train.plan = job.plan;
  const Architecture architecture = read_model_file(job.model_file);
  const auto samples = SyntheticOptions::for_model(spec_of(architecture), options.train.batch);

  const Runtime runtime;
  const Model model(runtime, architecture, {options.precision});
  if (job.reset) {
    runtime.engine()->history().reset();
    runtime.engine()->tunings().reset();
  }
  const detail::Stopwatch watch;
  // Timings depend on how the data is stored, so the commonest form for such a model is timed too.
  const Trainer for_files(model, as_from_files(samples), options.train);
  const Trainer trainer(model, synthetic_dataset(samples), options.train);
  return {options.train.batch, trainer.candidate_plans(),          trainer.plan(),
          watch.seconds(),     runtime.engine()->settings().cache, runtime.emulated()};
}

}  // namespace yoke
