#include "yoke/training/targets.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>

#include "yoke/data/preprocessing/shapes.hpp"
#include "yoke/layers/network.hpp"

namespace yoke::detail {
namespace {

void require_entries(std::string_view what, const Array& array, Index samples) {
  if (array.shape().rank() > 0 && array.shape()[0] == samples) return;
  throw InputError(
      fmt::format("the data has {} samples, but its {} have shape {}", samples, what, to_string(array.shape())));
}

/// `array` as i32 [samples, each]. With `lengths`, the entries past a sample's become zero.
Array integers_within(std::string_view what, const Array& array, Index least, Index most, const std::string& reason,
                      const Array& lengths = {}) {
  const Index samples = array.shape()[0], each = array.size() / samples;
  Array integers(DType::i32, {samples, each});
  const std::span<std::int32_t> to = integers.as<std::int32_t>(),
                                valid = lengths ? lengths.as<std::int32_t>() : to.first(0);
  visit_dtype(array.dtype(), [&]<class T>(T) {
    const std::span<T> from = array.as<T>();
    for (Index n = 0; n < samples; ++n) {
      for (Index i = n * each; i < n * each + (lengths ? valid[n] : each); ++i) {
        const auto value = static_cast<double>(from[i]);
        if (!(value >= static_cast<double>(least) && value <= static_cast<double>(most) && value == std::floor(value)))
          throw InputError(fmt::format("sample {} has {} {}, but {}", n, what, value, reason));
        to[i] = static_cast<std::int32_t>(value);
      }
    }
  });
  return integers;
}

/// Whether each sample's targets have this shape, or are it flattened.
bool holds(const Array& targets, const Shape& shape) {
  const Shape given = io::squeezed(targets.shape().sample()), wanted = io::squeezed(shape);
  return given.size() == wanted.size() && (given.rank() <= 1 || wanted.rank() <= 1 || given == wanted);
}

Array checked_classes(const Architecture& architecture, const Array& targets, const Shape& output,
                      const Array& lengths) {
  const int axis = class_axis(output);
  Shape positions = output;
  positions[axis] = 1;
  if (!holds(targets, positions)) {
    if (positions.size() == 1)
      throw InputError(
          fmt::format("each sample needs one class, but the data gives shape {}", to_string(targets.shape())));
    throw InputError(fmt::format(
        "{} ends the model with shape {}, so each sample needs classes of shape {}, but the data gives shape {}; for "
        "one "
        "class a sample, end with flatten, global_avg_pool2d or a recurrent layer's last step, and then dense",
        last_layer_of(architecture), to_string(output), to_string(io::squeezed(positions)),
        to_string(targets.shape())));
  }
  const Index classes = output[axis];
  const bool is_per_step = output.rank() == 2 && lengths && output[0] >= std::ranges::max(lengths.as<std::int32_t>());
  return integers_within("class", targets, 0, classes - 1,
                         fmt::format("the model has {} outputs, for classes 0 to {}", classes, classes - 1),
                         is_per_step ? lengths : Array());
}

}  // namespace

Array checked_lengths(const Array& lengths, const Shape& batch) {
  if (!lengths) return {};
  require_entries("lengths", lengths, batch[0]);
  if (batch.rank() != 3)
    throw InputError("the data has sequence lengths, but the model's input is not [steps,features]");
  if (lengths.size() != batch[0])
    throw InputError(
        fmt::format("each sample needs one length, but the data gives shape {}", to_string(lengths.shape())));
  return integers_within("length", lengths, 1, batch[1], fmt::format("a sequence has 1 to {} steps", batch[1]))
      .reshaped({batch[0]});
}

Array checked_targets(const Model& model, const Shape& output, const Array& targets, Index samples,
                      const Array& lengths) {
  if (!targets) return {};
  require_entries("targets", targets, samples);
  if (targets.size() == 0)
    throw InputError(fmt::format("the data's targets of shape {} are empty", to_string(targets.shape())));
  const Architecture& architecture = model.architecture();
  const DType real = stored_type(model.precision());
  if (architecture.loss_function) {
    if (is_floating(targets.dtype())) return targets.converted(real);
    return integers_within("target", targets, INT32_MIN, INT32_MAX, "integer targets must fit in 32 bits")
        .reshaped(targets.shape());
  }

  if (architecture.target_kind() == TargetKind::classify)
    return checked_classes(architecture, targets, output, lengths);
  if (!holds(targets, output)) {
    throw InputError(fmt::format("the model has {} outputs{}, but the data's targets have shape {}", output.size(),
                                 output.rank() > 1 ? " of shape " + to_string(output) : "",
                                 to_string(targets.shape())));
  }
  return targets.converted(real).reshaped(output.batched(samples));
}

}  // namespace yoke::detail
