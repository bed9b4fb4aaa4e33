#include "yoke/training/feed.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "yoke/data/preprocessing/shapes.hpp"
#include "yoke/data/streaming/token_rows.hpp"
#include "yoke/graph/operations/batch.hpp"
#include "yoke/graph/operations/views.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/training/batch_stream.hpp"
#include "yoke/training/position_check.hpp"
#include "yoke/training/targets.hpp"

namespace yoke::detail {
namespace {

/// Whether the features would take over half of a GPU that may be used.
bool crowds_a_gpu(const Runtime& runtime, const Array& features) {
  const auto memory = runtime.engine()->smallest_gpu(runtime.devices());
  return memory && features.bytes().size() > *memory / 2;
}

Jitter jitter_of(Augmentation augment) {
  return {.reach = augment.crop ? 4 : 0, .flip = augment.flip, .zooms = augment.resized_crop};
}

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

void require_suits_corpus(const Model& model, const Shape& output, const Dataset& data) {
  const Index steps = data.features.shape()[1], vocabulary = io::corpus_of(data)->vocabulary();
  if (output.rank() == 2 && output[0] == steps && output[1] >= vocabulary && data.scaling.scale.empty() &&
      Outline(model.architecture()).tokens >= vocabulary)
    return;
  throw InputError(fmt::format("the corpus is for a model that takes {} unscaled tokens below {} and gives [{},{}]",
                               steps, vocabulary, steps, vocabulary));
}

/// Whether some worker reads copies of the host's arrays.
bool has_other_memory(const Runtime& runtime) {
  return std::ranges::any_of(runtime.workers(), [](const Worker& worker) { return worker.memory_node != 0; });
}

}  // namespace

Feed::Resident::Resident(const Runtime& runtime, Array values) : array(std::move(values)) {
  if (array) tensor = Tensor(std::make_shared<Storage>(runtime.engine(), array), array.dtype(), array.shape());
}

void Feed::Resident::replace(const Array& values) const {
  if (!array) return;
  // A write of no bytes still drops the copies on other devices.
  const bool is_in_place = values.bytes().data() == array.bytes().data();
  tensor.storage()->write(0, values.bytes().first(is_in_place ? 0 : values.bytes().size()));
}

Feed::Feed(const Model& model, const Dataset& data, const Options& options)
    : model_(model),
      data_(data),
      order_{data.size(), std::min(options.batch, data.size()), 0, options.seed, options.shuffle},
      augment_(options.augment),
      is_corpus_(io::corpus_of(data) != nullptr) {
  if (options.batch < 1) throw InputError(fmt::format("the batch must be at least 1, not {}", options.batch));
  if (data.size() == 0) throw InputError("the data has no samples");
  const Runtime& runtime = model.runtime();
  const Shape given = data.features.shape().sample();
  sample_ = fitted_sample(given, model.architecture().sample());
  if (!augment_.is_empty() && sample_.rank() != 3) {
    throw InputError(fmt::format("augmentation needs images, but the model's input is {}, not [channels,height,width]",
                                 to_string(sample_)));
  }
  const std::vector<Shape> shapes = model.architecture().inputs.empty() ? std::vector{sample_} : std::vector<Shape>();
  output_ = checked_output(model, shapes, batch(), options.training, options.plan);
  if (options.may_stream && (data.stream || crowds_a_gpu(runtime, data.features))) {
    window_ = std::make_shared<Window>(runtime, SampleSource{data, gathered(), order_, jitter_of(augment_)});
  }
  if (!window_) features_ = {runtime, data.stream ? data.stream->all() : data.features};

  if (data.scaling.scale.size() != data.scaling.shift.size())
    throw InputError("the data's scale and shift differ in length");
  const DType dtype = stored_type(model.precision());
  scale_ = {runtime, spread(data.scaling.scale, 1, given, sample_).converted(dtype)};
  shift_ = {runtime, spread(data.scaling.shift, 0, given, sample_).converted(dtype)};

  if (is_corpus_) {
    require_suits_corpus(model, output_, data);
    has_positions_ = false;  // its tokens were checked as it was read
  } else if (!data.targets && options.training && !model.architecture().loss_function)
    throw InputError("the data has no labels or targets");
  lengths_ = {runtime, checked_lengths()};
  targets_ = {runtime, checked_targets()};
  checksums_ = checksums();
  check_positions();
}

void Feed::check_positions() {
  if (!has_positions_ || Engine::described()) return;
  // Pictures and categories are no tokens.
  if (window_ && data_.stream && !dynamic_cast<const io::TokenRows*>(data_.stream.get())) return;
  const Runtime& runtime = model_.runtime();
  Feed in_order = *this;
  in_order.order_ = {samples(), std::min<Index>(samples(), 256)};
  in_order.augment_ = {};
  // Streamed samples take turns in one batch's room.
  if (std::exchange(in_order.window_, nullptr))
    in_order.features_ = {runtime, Array(data_.features.dtype(), sample_.batched(in_order.batch()))};

  Graph graph({model_.precision()});
  const Tensor counter(runtime, DType::i64, {1});
  set_step(graph, counter);
  const BatchValues batch = in_order.add_to(graph);
  const Network network(graph, model_.architecture(), batch.inputs);
  if (batch.targets && model_.architecture().loss_function) network.objective(model_.architecture(), batch.targets);

  std::optional<PositionCheck> check;
  for (Index step = 0; has_positions_ && step < in_order.steps_per_epoch(); ++step) {
    const Index first = step * in_order.batch(), count = std::min(in_order.batch(), samples() - first);
    if (!check || count < in_order.batch()) check.emplace(runtime, graph, batch.all(), count);
    has_positions_ = !check->is_empty();
    if (!has_positions_) break;
    counter.write({{1}, std::vector{step}});
    if (window_) in_order.features_.replace(data_.slice(first, count).resident().features);
    check->run(first);
  }
}

Array Feed::checked_lengths() const { return detail::checked_lengths(data_.lengths, sample_.batched(samples())); }

Array Feed::checked_targets() const {
  return detail::checked_targets(model_, output_, data_.targets, samples(), lengths_.array);
}

std::array<std::uint64_t, 2> Feed::checksums() const {
  if (data_.constant) return {};
  return {has_other_memory(model_.runtime()) ? features_.array.checksum() : 0,
          data_.targets.checksum(data_.lengths.checksum())};
}

void Feed::refresh() {
  const auto now = checksums();
  if (now[0] != checksums_[0]) features_.replace(features_.array);
  if (now[1] != checksums_[1]) {
    lengths_.replace(checked_lengths());
    targets_.replace(checked_targets());
  }
  // Only the copies on other devices need the features' checksum, so without those it cannot tell.
  if (!data_.constant) check_positions();
  checksums_ = now;
}

BatchValues Feed::add_to(Graph& graph) const {
  graph.origin = {"batch"};
  op::GatherSamples gather;
  gather.features = window_ ? window_->values : features_.tensor;
  gather.scale = scale_.tensor, gather.shift = shift_.tensor;
  // A window's samples are already shuffled and augmented.
  const Index rows = gather.features.shape()[0];
  gather.order = window_ || rows < samples() ? BatchOrder{rows, order_.batch} : order_;
  if (!window_ && !augment_.is_empty()) gather.jitter = jitter_of(augment_);
  Value x = graph.add(gather, {graph.step},
                      {gathered(), graph.real(), Batching::per_sample, MemoryLayout::usual(gathered().rank())});
  if (is_corpus_) {
    const Index steps = sample_.size();
    return {{ops::reshape(ops::slice(x, 0, 0, steps), sample_)},
            convert(ops::slice(x, 0, 1, steps + 1), {}, DType::i32)};
  }

  const auto rows_of = [&](const Tensor& table) {
    return table ? graph.add(op::GatherTargets(table, order_), {graph.step}, {table.shape().sample(), table.dtype()})
                 : Value();
  };
  BatchValues batch{.targets = rows_of(targets_.tensor)};
  if (lengths_.tensor) x = set_lengths(x, rows_of(lengths_.tensor));

  Index first = 0;
  for (const auto& [name, shape] : model_.architecture().inputs) {
    batch.inputs.push_back(ops::reshape(ops::slice(x, 0, first, first + shape.size()), shape));
    first += shape.size();
  }
  if (batch.inputs.empty()) batch.inputs = {x};
  return batch;
}

}  // namespace yoke::detail
