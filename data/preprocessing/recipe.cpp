#include "yoke/data/preprocessing/recipe.hpp"

#include <cmath>

#include <fmt/core.h>

#include "yoke/data/formats/image_codecs.hpp"
#include "yoke/data/preprocessing/shapes.hpp"
#include "yoke/data/streaming/image_files.hpp"
#include "yoke/data/streaming/one_hot_rows.hpp"
#include "yoke/data/streaming/token_rows.hpp"
#include "yoke/runtime/machine.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail::io {
namespace {

bool is_flat(const Shape& sample) { return squeezed(sample).rank() <= 1; }

/// Where a flat model expects the channels of an image, or where the flat rows that trained any model had them.
std::optional<Layout> order_of_training(const Recipe& recipe) {
  if (is_flat(recipe.stored_sample)) return recipe.layout;
  const bool is_last =
      recipe.model.input.rank() == 1 && recipe.layout != Layout::hwc && looks_channels_last(recipe.stored_sample);
  return is_last ? Layout::hwc : Layout::chw;
}

/// Whether the model learnt the values of an image one pixel after another.
bool needs_channels_last(const Recipe& recipe, const Samples& samples, Index channels, std::optional<Layout> layout) {
  if (channels == 1 || !recipe.fitted || recipe.stored_sample.rank() == 0)
    return order_of_training(recipe) == Layout::hwc;
  const std::optional<Layout> order = order_of_training(recipe);
  if (!order && !layout) {
    refuse(samples.name,
           "the model was trained on flat rows, which do not show where an image's colours go; pass "
           "--layout chw if each row held one colour after another, or --layout hwc if one pixel after another");
  }
  // A model of images was given rows of a stated order as images.
  return order ? order == Layout::hwc && recipe.model.input.rank() == 1 : layout == Layout::hwc;
}

void shape_images(const Recipe& recipe, const Samples& samples, std::optional<Layout> layout, Shaped& shaped) {
  Array planes = samples.features;
  const Shape shape = planes ? planes.shape().sample() : stored_shape(recipe, samples);
  const bool channels_last = needs_channels_last(recipe, samples, shape[0], layout);
  shaped.is_deep = planes && planes.dtype() == DType::u16;
  if (!planes) {
    const Index deep = count_deep(samples.images);
    const ImageFiles::Form form{shape, recipe.resize, deep > 0 ? DType::u16 : DType::u8, channels_last};
    shaped.data.stream = std::make_shared<ImageFiles>(samples.images, form);
    shaped.is_deep = deep == samples.size();
    planes = Array(form.dtype, shape.batched(0));
  }
  if (channels_last) planes = transposed(planes, std::array{0, 2, 3, 1});
  shaped.data.features = planes.reshaped(with_steps(recipe.model.input, shape).batched(planes.shape()[0]));
  shaped.is_flat = is_flat(shape);
}

std::shared_ptr<const OneHotRows> one_hot_rows(const TableSchema& table, const Samples& samples) {
  std::vector<Index> categories;
  for (const ColumnUse* use : table.features()) categories.push_back(std::ssize(use->categories));
  if (samples.format != "csv" || std::ranges::count(categories, 0) == std::ssize(categories)) return nullptr;
  return std::make_shared<OneHotRows>(samples.features, categories);
}

Array shape_array(const Recipe& recipe, const Samples& samples, Array features, std::optional<Layout> layout) {
  const Shape &input = recipe.model.input, &stored = recipe.stored_sample, sample = features.shape().sample();
  if (!layout && sample == stored) layout = recipe.layout;
  if (recipe.fitted && !is_flat(stored) && stored.rank() == 3 && sample != stored) {
    const bool is_last = order_of_training(recipe) == Layout::hwc;
    const Shape planes = input.rank() == 3                         ? input
                         : is_last || recipe.layout == Layout::hwc ? as_planes(stored)
                                                                   : stored;
    // Whoever flattens the arrays that a flat model learnt keeps their order. Image files never showed one.
    if (is_flat(sample) && sample.size() == planes.size() && planes[0] > 1 && !layout &&
        (input.rank() == 3 || recipe.had_image_files)) {
      refuse(samples.name,
             "the model was trained on images, and these flat rows do not show where their colours are; "
             "pass --layout chw or --layout hwc");
    }
    // A flat model takes images only in the order of its training.
    if (input.rank() == 1 && (sample.rank() == 3 || layout)) {
      const Array images = fit_shape(features, planes, layout);
      if (!images)
        refuse(samples.name,
               fmt::format("samples of shape {} are not like the training's {}", to_string(sample), to_string(stored)));
      features = is_last ? transposed(images, std::array{0, 2, 3, 1}) : images;
      layout.reset();
    }
  }
  if (Array fitted = fit_shape(features, input, layout)) return fitted;
  refuse(samples.name,
         fmt::format("samples of shape {}{} do not fit the model's input {}{}", to_string(sample),
                     !layout                 ? ""
                     : layout == Layout::hwc ? ", channels last,"
                                             : ", channels first,",
                     to_string(input),
                     samples.format != "csv" || recipe.table.columns.empty()
                         ? ""
                         : fmt::format(": {}. Leave \"input\" out of the model file to take it from the data",
                                       describe_widths(recipe.table.columns))));
}

/// Each sample's inputs, flattened and joined.
Array joined(const std::vector<Shaped>& inputs, Index width) {
  const auto is_wide = [](const Shaped& input) {
    return input.data.features.dtype() != DType::f32 && size_of(input.data.features.dtype()) > 2;
  };
  const Index count = inputs[0].data.size();
  Array all(std::ranges::any_of(inputs, is_wide) ? DType::f64 : DType::f32, {count, width});
  auto out = all.bytes().begin();
  for (Index n = 0; n < count; ++n) {
    for (const Shaped& input : inputs) {
      const Array values = input.data.features.rows(n, 1).converted(all.dtype());
      out = std::ranges::copy(values.bytes(), out).out;
    }
  }
  return all;
}

}  // namespace

bool leaves_tokens_alone(const Recipe& recipe) {
  const ScalePlan& plan = recipe.scale;
  return recipe.model.tokens > 0 && plan.scale == Scale::none && !plan.invert && plan.mean.empty() && plan.std.empty();
}

Shape image_shape(const Recipe& recipe, const std::string& name, const std::function<Shape()>& first) {
  const Shape& input = recipe.model.input;
  const Shape& stored = recipe.stored_sample;
  std::vector<Shape> candidates;
  if (input.rank() == 3) candidates = {input};
  if (input.rank() == 2) candidates = {{1, input[0] == any_steps ? input[1] : input[0], input[1]}};
  if (input.rank() == 1) {
    if (stored.rank() == 2) candidates.push_back(stored.batched(1));
    if (stored.rank() == 3) {
      const bool is_last = recipe.layout == Layout::hwc || looks_channels_last(stored);
      candidates.push_back(is_last ? as_planes(stored) : stored);
    }
    const Shape picture = first();
    for (const Index channels : {1, 3}) candidates.push_back({channels, picture[0], picture[1]});
    if (const auto square = square_image(input[0])) candidates.push_back(*square);
    std::erase_if(candidates, [&](const Shape& shape) { return shape.size() != input[0]; });
  }
  for (const Shape& shape : candidates) {
    if (shape[0] == 1 || shape[0] == 3) return shape;
  }
  const Shape picture = first();
  refuse(name, fmt::format("an image of shape {} does not fit the model's input {}; a model for images takes "
                           "[1 or 3 channels, height, width]",
                           to_string({picture[2], picture[0], picture[1]}), to_string(input)));
}

Shape stored_shape(const Recipe& recipe, const Samples& samples) {
  if (!samples.inputs.empty()) return recipe.model.input;
  if (!samples.features)
    return image_shape(recipe, samples.name, [&] { return read_picture(samples.images[0]).shape(); });
  const auto rows = one_hot_rows(recipe.table, samples);
  return (rows ? rows->prototype() : samples.features).shape().sample();
}

void take_columns(const Recipe& recipe, const Request& request, Samples& samples, Notes& notes) {
  if (!samples.table) return;
  TableSchema schema = recipe.table;
  if (schema.columns.empty()) {
    const Shape& input = recipe.model.input;
    LabelSearch search{static_cast<bool>(samples.labels), recipe.model.task != TargetKind::regress,
                       recipe.model.outputs};
    if (request.purpose == Purpose::prediction)
      search.unlabelled_width = input[0] == any_steps ? samples.table->width() : input.size();
    schema.columns = plan_columns(*samples.table, request.source, search, notes);
    for (const ColumnUse* use : schema.features()) {
      if (use->type == ColumnType::number) continue;
      refuse(samples.name, samples.table->title(use - schema.columns.data()) +
                               " holds text, but the model has no stored categories for it");
    }
  }
  convert_table(schema, request, samples, notes);
}

std::vector<Shaped> shape_inputs(const Recipe& recipe, const Samples& samples, std::optional<Layout> layout) {
  std::vector<Shaped> inputs;
  Notes unheard;
  for (std::size_t i = 0; i < samples.inputs.size(); ++i) {
    const Shape& shape = recipe.model.inputs[i].shape;
    inputs.push_back(shape_samples({.model = {shape}}, samples.inputs[i],
                                   shape.rank() < 3 ? std::nullopt
                                   : layout         ? layout
                                                    : recipe.layout,
                                   unheard));
  }
  return inputs;
}

Shaped shape_samples(const Recipe& recipe, const Samples& samples, std::optional<Layout> layout, Notes& notes) {
  Shaped shaped{
      samples.name, {.targets = samples.targets, .lengths = samples.lengths}, Shaped::array, samples.full_scale};
  if (samples.format == "images") {
    shaped.source = Shaped::images;
    shape_images(recipe, samples, layout, shaped);
    return shaped;
  }
  const Shape& input = recipe.model.input;
  Array features = samples.features;
  if (!samples.inputs.empty()) {
    if (recipe.scale.invert) refuse(samples.name, "holds several inputs, which cannot be inverted");
    const std::vector<Shaped> inputs = shape_inputs(recipe, samples, layout);
    for (std::size_t i = 0; i < recipe.input_ranges.size(); ++i)
      check_unconverted(recipe.input_ranges[i], inputs[i], notes);
    features = joined(inputs, input.size());
  }
  if (samples.format == "csv") {
    shaped.source = Shaped::table;
    if (!recipe.table.columns.empty()) fill_gaps(recipe.table, samples, notes);
    if (const auto rows = one_hot_rows(recipe.table, samples)) {
      // Only rows in memory can be transposed.
      if (input.rank() == 1) shaped.data.stream = rows;
      features = shaped.data.stream ? rows->prototype() : rows->all();
    }
  }
  if (samples.tokens) {
    if (!leaves_tokens_alone(recipe)) refuse(samples.name, "holds tokens, which cannot be scaled or inverted");
    shaped.data.stream = samples.tokens;
    // Only rows in memory can be transposed.
    if (input.rank() == 3) shaped.data.stream = nullptr, features = samples.tokens->all();
  }
  const Shape sample = features.shape().sample();
  shaped.is_flat = is_flat(sample);
  shaped.data.features = shape_array(recipe, samples, features, layout);
  if (samples.lengths && (input.rank() != 2 || shaped.data.features.shape()[1] != sample[0])) {
    refuse(samples.name, fmt::format("has lengths for sequences of shape {}, which do not fit the model's input {}",
                                     to_string(sample), to_string(input)));
  }
  if (shaped.source == Shaped::array) require_finite(samples.name, shaped.data.features, samples.lengths);
  return shaped;
}

void settle_streaming(Streaming streaming, std::initializer_list<Shaped*> parts, Notes& notes) {
  const Shaped& first = **parts.begin();
  if (!first.data.stream || corpus_of(first.data)) return;
  Index samples = 0;
  for (const Shaped* part : parts) samples += part->data.size();
  const std::size_t bytes =
      samples * first.data.features.shape().sample().size() * size_of(first.data.features.dtype());
  // Expanding or reading a row costs far less than decoding an image, so those are streamed much sooner.
  const bool are_rows = first.source != Shaped::images;
  const std::size_t memory = allowed_memory(), room = are_rows ? std::size_t{64} << 20 : memory / 4;
  if (streaming == Streaming::automatic ? bytes <= room : streaming == Streaming::no) {
    for (Shaped* part : parts) part->data = part->data.resident();
  } else if (samples > 1 && !are_rows) {
    notes.remarks.push_back(fmt::format("{}: streamed; decoded, the images would take {} of this machine's {}",
                                        first.name, format_bytes(bytes), format_bytes(memory)));
  }
}

Dataset finish(const Recipe& recipe, const Shaped& shaped, Notes& notes) {
  Dataset data = shaped.data;
  if (!leaves_tokens_alone(recipe)) {
    const ScalePlan settled = recipe.fitted ? ScalePlan{} : settle_scale(recipe.scale, shaped);
    const ScalePlan& plan = recipe.fitted ? recipe.scale : settled;
    check_range(plan, shaped, notes);
    if (recipe.resize.crop_fraction) check_photos(plan, shaped);
    data = scaled(plan, shaped);
  }
  data.classes = recipe.labels.classes;
  data.targets = recipe.targets.to_model(data.targets, recipe.model);
  return data;
}

void require_finite(const std::string& name, const Array& features, const Array& lengths) {
  const Index size = features.shape().sample().size();
  visit_dtype(features.dtype(), [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      const std::span<T> values = features.as<T>();
      for (Index i = 0; i < std::ssize(values); ++i) {
        if (std::isfinite(values[i])) continue;
        const bool is_padding =
            lengths && i % size >= lengths.as<std::int32_t>()[i / size] * (size / features.shape()[1]);
        if (!is_padding) refuse(fmt::format("{}, sample {}, value {}", name, i / size, i % size), "is NaN or infinite");
        values[i] = 0;
      }
    }
  });
}

}  // namespace yoke::detail::io
