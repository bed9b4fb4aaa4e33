#include "yoke/training/feed.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/codelets/batch/augment.hpp"
#include "yoke/data/preprocessing/shapes.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/training/batch_stream.hpp"

namespace yoke::detail {
namespace {

/// Uses the array where it is, without a copy on the host.
Tensor resident(const Runtime& runtime, const Array& array) {
  return array ? Tensor(std::make_shared<Storage>(runtime.engine(), array), array.dtype(), array.shape()) : Tensor();
}

/// Whether the features would take over half of a GPU that may be used.
bool crowds_a_gpu(const Runtime& runtime, const Array& features) {
  const auto memory = runtime.engine()->smallest_gpu(runtime.devices());
  return memory && features.bytes().size() > *memory / 2;
}

Jitter jitter_of(Augmentation augment) { return {.reach = augment.crop ? 4 : 0, .flip = augment.flip}; }

Shape fitted_sample(const Shape& given, Shape wanted) {
  if (wanted[0] == any_steps)
    wanted[0] = given.rank() == 1 && wanted[1] > 1 ? 1 : std::max<Index>(given.size() / wanted[1], 1);
  if (io::reshapes_to(given, wanted)) return wanted;
  throw InputError(
      fmt::format("the data's samples have shape {}, but the model takes {}", to_string(given), to_string(wanted)));
}

/// One factor, or one for each value of a sample in the order that codelets see.
Array spread(const std::vector<double>& factors, double otherwise, const Shape& given, const Shape& sample) {
  const Index count = std::ssize(factors), values = sample.size();
  if (count <= 1) return {{1}, count == 0 ? std::vector{otherwise} : factors};
  const bool per_channel = given.rank() == 3 && count == given[0];
  if (!per_channel && count != given.back() && count != values) {
    throw InputError(fmt::format("{} scaling factors do not suit samples of shape {}", count, to_string(given)));
  }
  const Index channels = sample.rank() == 3 ? sample[0] : 1, pixels = values / channels;
  std::vector<double> all(values);
  for (Index i = 0; i < values; ++i)
    all[i % pixels * channels + i / pixels] = factors[per_channel ? i / (values / count) : i % count];
  return {{values}, all};
}

void require_entries(std::string_view what, const Array& array, Index samples) {
  if (array.shape().rank() > 0 && array.shape()[0] == samples) return;
  throw InputError(
      fmt::format("the data has {} samples, but its {} have shape {}", samples, what, to_string(array.shape())));
}

Array integers_within(std::string_view what, const Array& array, Index least, Index most, const std::string& reason) {
  const Array exact = array.converted(DType::f64);
  const std::span<double> values = exact.as<double>();
  if (array.size() != array.shape()[0]) {
    throw InputError(
        fmt::format("each sample needs one {}, but the data gives shape {}", what, to_string(array.shape())));
  }
  const auto bad =
      std::ranges::find_if(values, [&](double v) { return !(v >= least && v <= most && v == std::floor(v)); });
  if (bad != values.end()) {
    throw InputError(fmt::format("sample {} has {} {}, but {}", bad - values.begin(), what, *bad, reason));
  }
  return exact.converted(DType::i32).reshaped({array.size()});
}

Array checked_lengths(const Array& lengths, Index steps) {
  return integers_within("length", lengths, 1, steps, fmt::format("a sequence has 1 to {} steps", steps));
}

Array checked_targets(const Model& model, const Array& targets) {
  const Architecture& architecture = model.architecture();
  const Shape& output = model.output();
  if (output[0] == any_steps || io::squeezed(output).rank() > 1 ||
      (output.rank() > 1 && output.back() != output.size())) {
    throw InputError(
        fmt::format("layer {} ({}) ends the model with shape {}, but the loss needs one axis of outputs; end with "
                    "flatten, global_avg_pool2d or a recurrent layer's last step, and then dense",
                    architecture.layers.size() - 1, architecture.layers.back().type(), to_string(output)));
  }
  const Index outputs = output.size(), samples = targets.shape()[0];
  if (architecture.target_kind() == TargetKind::classify) {
    return integers_within("class", targets, 0, outputs - 1,
                           fmt::format("the model has {} outputs, for classes 0 to {}", outputs, outputs - 1));
  }
  if (targets.size() != samples * outputs) {
    throw InputError(fmt::format("the model has {} outputs, but the data's targets have shape {}", outputs,
                                 to_string(targets.shape())));
  }
  return targets.converted(stored_type(model.precision())).reshaped({samples, outputs});
}

}  // namespace

Feed::Feed(const Model& model, const Dataset& data, const Options& options)
    : dtype_(stored_type(model.precision())),
      order_{data.size(), std::min(options.batch, data.size()), 0, options.seed, options.shuffle},
      augment_(options.augment) {
  if (options.batch < 1) throw InputError(fmt::format("the batch must be at least 1, not {}", options.batch));
  if (data.size() == 0) throw InputError("the data has no samples");
  const Runtime& runtime = model.runtime();
  const Shape given = data.features.shape().sample();
  sample_ = fitted_sample(given, model.architecture().input);
  if ((augment_.flip || augment_.crop) && sample_.rank() != 3) {
    throw InputError(fmt::format("augmentation needs images, but the model's input is {}, not [channels,height,width]",
                                 to_string(sample_)));
  }
  if (options.may_stream && (data.stream || crowds_a_gpu(runtime, data.features))) {
    window_ = std::make_shared<Window>(runtime, SampleSource{data, sample_, order_, jitter_of(augment_)});
  }
  features_ = window_ ? window_->values : resident(runtime, data.resident().features);

  if (data.scaling.scale.size() != data.scaling.shift.size())
    throw InputError("the data's scale and shift differ in length");
  scale_ = resident(runtime, spread(data.scaling.scale, 1, given, sample_).converted(dtype_));
  shift_ = resident(runtime, spread(data.scaling.shift, 0, given, sample_).converted(dtype_));

  if (data.targets) {
    require_entries("targets", data.targets, samples());
    targets_ = resident(runtime, checked_targets(model, data.targets));
  } else if (options.needs_targets) {
    throw InputError("the data has no labels or targets");
  }
  if (data.lengths) {
    require_entries("lengths", data.lengths, samples());
    if (sample_.rank() != 2)
      throw InputError("the data has sequence lengths, but the model's input is not [steps,features]");
    lengths_ = resident(runtime, checked_lengths(data.lengths, sample_[0]));
  }
}

void Feed::refill(const Dataset& data) const {
  features_.write(data.features);
  if (lengths_) lengths_.write(checked_lengths(data.lengths, sample_[0]));
}

Feed::Batch Feed::record(CallGraph& graph, const Tensor& step) const {
  const auto [offset, count, batch] = graph.samples();
  Untimed<BatchOrder> order{order_};
  order.value.shard_offset = offset;
  graph.label("batch");

  const auto gather_rows = [&](const Tensor& table) {
    if (!table) return Tensor();
    const Tensor rows = graph.temporary(table.dtype(), {count, table.size() / samples()});
    if (table.dtype() == DType::i32) {
      graph.call<GatherRows<std::int32_t>>(table, step, rows, order);
    } else {
      graph.call<GatherRows>(dtype_, table, step, rows, order);
    }
    return rows.reshaped(table.shape().sample().batched(count));
  };
  const Tensor x = graph.temporary(dtype_, inner_shape(sample_, count));
  if (!window_ && (augment_.flip || augment_.crop)) {
    graph.call<GatherAugmented>(dtype_, features_, scale_, shift_, step, x, jitter_of(augment_), order);
  } else {
    // A window's samples are already shuffled and augmented.
    const Untimed<BatchOrder> stored{window_ ? BatchOrder{features_.shape()[0], order_.batch, offset} : order.value};
    const auto channels = static_cast<int>(sample_.rank() == 3 ? sample_[0] : 1);
    graph.call<GatherFeatures>(dtype_, features_, scale_, shift_, step, x.reshaped({count, sample_.size()}), channels,
                               stored);
  }
  const Tensor targets = gather_rows(targets_), lengths = gather_rows(lengths_);
  if (lengths) graph.call<ClearPadding>(dtype_, x, lengths);
  return {x, targets, lengths};
}

}  // namespace yoke::detail
