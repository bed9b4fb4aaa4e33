#include "yoke/data/formats/sources.hpp"

#include <cmath>
#include <set>

#include <fmt/core.h>

#include "yoke/data/formats/cifar.hpp"
#include "yoke/data/formats/csv.hpp"
#include "yoke/data/formats/formats.hpp"
#include "yoke/data/formats/idx_format.hpp"
#include "yoke/data/formats/image_folder.hpp"
#include "yoke/data/formats/label_file.hpp"
#include "yoke/data/formats/npy.hpp"
#include "yoke/data/formats/npz.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/data/formats/token_file.hpp"
#include "yoke/data/preprocessing/corpus.hpp"
#include "yoke/data/synthetic.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/spellings.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail::io {
namespace {

namespace fs = std::filesystem;

StoredArray read_array(const fs::path& file) {
  const Format format = format_of(file);
  Stream stream = Stream::open(file);
  if (format == Format::npy) return read_npy(stream);
  if (format == Format::npz) {
    const std::vector<std::string> names = npz_names(file);
    if (names.size() > 1) refuse(stream.name(), "holds several arrays, where one is expected: " + listed(names));
    return read_npz_array(file, names[0]);
  }
  const ArrayHeader header = read_idx_header(stream);
  return read_elements(stream, header, header.shape[0]);
}

Samples from_array(const std::string& name, std::string format, const StoredArray& array) {
  if (!array.values) refuse(name, "holds text, where numbers are expected; are samples and labels swapped?");
  return {.name = name, .format = std::move(format), .features = array.values, .full_scale = array.full_scale};
}

Shape shape_of(const Samples& samples) {
  if (samples.table) return {samples.size(), samples.table->width()};
  return (samples.features ? samples.features.shape().sample() : Shape{1, 1, 1}).batched(samples.size());
}

void set_labels(Samples& samples, const std::string& name, StoredArray array) {
  const Shape shape = array.values ? array.values.shape() : Shape{std::ssize(array.words)};
  require_paired(samples.name, shape_of(samples), name, shape);
  samples.labels = {.source = name, .words = std::move(array.words)};
  samples.labels.numbers = array.values;
  if (array.values && shape.rank() <= 2)
    samples.labels.numbers = array.values.converted(DType::f64).reshaped({shape[0], shape.sample().size()});
}

void read_labels(Samples& samples, const fs::path& file, const Request& request, Notes& notes) {
  const Format format = format_of(file);
  if (format == Format::table) {
    samples.labels = read_label_file(file, request, samples, notes);
    return;
  }
  StoredArray array = read_array(file);
  if (format == Format::idx) array.values = without_qmnist_extras(array.values);
  set_labels(samples, file.string(), std::move(array));
  require_evident_order(file.string(), samples.images);
}

/// Whether to look for a file of labels beside the samples.
bool seeks_labels(const Request& request, const Samples& samples) {
  const DataSource& source = request.source;
  return request.purpose != Purpose::prediction && source.labels.empty() &&
         (!samples.table || source.label_columns.empty() || source.label_columns[0] == "none");
}

void set_lengths(Samples& samples, const std::string& name, const StoredArray& array) {
  const Shape shape = shape_of(samples);
  if (!samples.features || shape.rank() < 2 || array.values.size() != shape[0]) {
    refuse(name, fmt::format("holds {} lengths for sequences of shape {}", array.values.size(), to_string(shape)));
  }
  const Array lengths = array.values.converted(DType::f64);
  for (Index n = 0; const double length : lengths.as<double>()) {
    if (!(length >= 1 && length <= shape[1]) || length != std::floor(length)) {
      refuse(name, fmt::format("sample {}: length {} is not a whole number from 1 to {}", n, length, shape[1]));
    }
    ++n;
  }
  samples.lengths = lengths.converted(DType::i32).reshaped({shape[0]});
}

/// The input that an array called "image", "image_train" or "test_image" is for.
const ModelSpec::Part* input_for(const std::string& array, const ModelSpec& model) {
  const auto exact = std::ranges::find(model.inputs, array, &ModelSpec::Part::name);
  if (exact != model.inputs.end()) return &*exact;
  for (const ModelSpec::Part& input : model.inputs) {
    const std::string rest = array.starts_with(input.name + "_") ? array.substr(input.name.size() + 1)
                             : array.ends_with("_" + input.name) ? array.substr(0, array.size() - input.name.size() - 1)
                                                                 : "";
    if (words_in(rest).size() == 1 && Part(rest).split) return &input;
  }
  return nullptr;
}

Samples read_npz(const fs::path& file, const Request& request, Notes& notes) {
  const std::string place = file.string();
  const std::vector<std::string> names = npz_names(file);
  const ModelSpec& model = request.model;
  std::vector<Part> parts(names.begin(), names.end());
  for (Part& part : parts) {
    if (std::ranges::count(model.inputs, part.name, &ModelSpec::Part::name) > 0) part.split.reset();
    if (!model.inputs.empty() && part.role == Part::features) part.role = Part::unknown;
    if (model.inputs.empty() ? parts.size() == 1 : input_for(part.name, model) != nullptr) part.role = Part::features;
  }
  const Selection selection = select_parts(place, parts, request.source.split, request.purpose);
  const auto title = [&](const std::string& name) { return fmt::format("{}[{}]", place, name); };
  const auto read = [&](const std::string& name) { return from_array(title(name), "npz", read_npz_array(file, name)); };

  Samples samples{.name = place, .format = "npz"};
  const std::vector<std::string> features = selection.all(Part::features);
  for (const ModelSpec::Part& input : model.inputs) {
    const auto name = std::ranges::find(features, &input, [&](const auto& array) { return input_for(array, model); });
    if (name == features.end())
      refuse(place,
             fmt::format("has no array for the model's input {}; it has {}", in_quotes(input.name), listed(names)));
    if (const Index count = samples.inputs.emplace_back(read(*name)).size(); count != samples.size())
      refuse(title(*name),
             fmt::format("holds {} samples, but {} holds {}", count, samples.inputs[0].name, samples.size()));
  }
  if (model.inputs.empty()) {
    if (features.size() != 1 || std::ranges::count(names, "arr_2") > 0) {
      refuse(place, fmt::format("cannot tell which of {} holds the samples; name the arrays x and y, or x_train, "
                                "y_train, x_test and y_test",
                                listed(names)));
    }
    samples = read(features[0]);
  }
  if (const auto name = selection.one(Part::labels, place))
    set_labels(samples, title(*name), read_npz_array(file, *name));
  if (const auto name = selection.one(Part::lengths, place))
    set_lengths(samples, title(*name), read_npz_array(file, *name));
  std::vector<std::string> unused;
  for (const Part& part : parts) {
    if (part.role == Part::unknown || part.role == Part::other) unused.push_back(part.name);
  }
  if (!unused.empty()) notes.remarks.push_back(fmt::format("{}: arrays that are not used: {}", place, listed(unused)));
  samples.take_splits(selection);
  return samples;
}

/// Whether a text file stands for its bytes, and not for a table.
bool takes_text(const Request& request) {
  return request.model.tokens > 0 && request.source.labels.empty() && request.source.label_columns.empty() &&
         (predicts_tokens(request.model) || request.purpose == Purpose::training);
}

Samples read_file(const fs::path& file, const Request& request, Notes& notes) {
  const std::string name = file.string();
  const Format format = format_of(file, takes_text(request));
  if (format == Format::text && !predicts_tokens(request.model)) {
    refuse(name,
           R"(is text, which trains only a model that gives a token for each step of a fixed "input", such as [64]; )"
           "if it is a table, pass --label-column");
  }
  if (format == Format::text) return read_text_tokens(file);
  if (format == Format::npy && request.model.tokens > 0) {
    if (auto mapped = map_npy_tokens(file)) return std::move(*mapped);
  }
  if (format == Format::npz) return read_npz(file, request, notes);
  if (format == Format::cifar) return read_cifar({&file, 1});
  if (format == Format::image) return {.name = name, .format = "images", .images = FileList(file), .full_scale = 255};
  if (format != Format::table) return from_array(name, format == Format::idx ? "idx" : "npy", read_array(file));
  const CsvOptions options{request.source.header, request.source.separator, request.purpose == Purpose::prediction,
                           request.is_category};
  return {.name = name, .format = "csv", .table = read_csv(file, options, notes)};
}

/// The files of a folder that hold arrays, or else tables and texts. Of several copies of one, the unpacked one is
/// kept.
std::vector<Part> data_files(const Listing& listing, bool tables, bool takes_text = false) {
  std::vector<Part> parts;
  std::set<std::string> seen;
  for (const fs::path& file : listing.files) {
    Part part(file.filename().string());
    const fs::path unpacked = unpacked_name(file);
    const bool is_named = part.split || part.role != Part::unknown;
    try {
      const Format format = format_of(file, takes_text);
      if (format == Format::image || tables != (format == Format::table || format == Format::text)) continue;
      if (format == Format::text && !part.split && unpacked.extension() != ".txt") continue;
      if (format == Format::table && !part.split && unpacked.extension() != ".csv" && unpacked.extension() != ".tsv")
        continue;
      if (format == Format::npz && unpacked.extension() == ".zip") continue;
      if (format == Format::idx && part.role == Part::unknown && Stream::open(file).peek(4)[3] == 1)
        part.role = Part::labels;
    } catch (const InputError&) {
      // A broken file that is named as data stays, so that its fault is reported if it is the one to read.
      const std::string extension = unpacked.extension().string();
      const bool is_array = extension.empty() || extension.ends_with("ubyte") || extension == ".bin";
      const bool is_data = tables ? extension == ".csv" : extension.starts_with(".np") || (is_named && is_array);
      if (!is_data) continue;
    }
    if (part.role == Part::unknown) part.role = Part::features;
    std::string key = unpacked.string();
    std::ranges::replace(key, '.', '-');
    if (seen.insert(key).second) parts.push_back(part);
  }
  return parts;
}

Samples read_data_files(const fs::path& folder, const std::vector<Part>& parts, const Request& request, Notes& notes) {
  const std::string place = folder.string();
  const Selection selection = select_parts(place, parts, request.source.split, request.purpose);
  std::vector<fs::path> files;
  for (const std::string& name : selection.all(Part::features)) files.push_back(folder / name);
  if (files.empty()) refuse(place, fmt::format("holds {} but no samples to go with it", in_quotes(parts[0].name)));

  Samples samples;
  const auto is_cifar = [&](const fs::path& file) { return format_of(file, takes_text(request)) == Format::cifar; };
  if (std::ranges::all_of(files, is_cifar)) {
    samples = read_cifar(files);
    samples.name = place;
    if (files[0].filename().string().starts_with("data_batch") && files.size() < 5) {
      notes.warnings.push_back(fmt::format("{}: holds {} of CIFAR-10's five training batches", place, files.size()));
    }
  } else {
    const fs::path file = folder / *selection.one(Part::features, place);
    samples = read_file(file, request, notes);
    samples.file = file;
  }
  const auto labels = seeks_labels(request, samples) ? selection.one(Part::labels, place) : std::nullopt;
  if (labels) read_labels(samples, folder / *labels, request, notes);
  if (const auto name = selection.one(Part::lengths, place)) {
    set_lengths(samples, (folder / *name).string(), read_array(folder / *name));
  }
  samples.take_splits(selection);
  return samples;
}

Samples read_folder(const fs::path& folder, const Request& request, Notes& notes) {
  const Listing listing(folder);
  std::vector<Part> parts = data_files(listing, false);
  // Arrays that are named as a data set outrank any pictures; class folders outrank other arrays.
  const bool is_data_set =
      std::ranges::any_of(parts, [](const Part& part) { return part.split && part.role == Part::features; });
  if (is_data_set) return read_data_files(folder, parts, request, notes);
  Notes image_notes;
  Samples images = list_images(folder, request, image_notes);
  if (images.labels || (!images.images.empty() && std::ranges::count(parts, Part::features, &Part::role) == 0)) {
    std::ranges::move(image_notes.remarks, std::back_inserter(notes.remarks));
    std::ranges::move(image_notes.warnings, std::back_inserter(notes.warnings));
    if (images.labels || !seeks_labels(request, images)) return images;
    std::ranges::move(data_files(listing, true), std::back_inserter(parts));
    std::erase_if(parts, [&](const Part& part) {
      const bool serves_any = !images.split || (!part.split && images.other_splits.empty());
      return part.role != Part::labels || !(serves_any || part.split.value_or(Split::train) == images.split);
    });
    if (parts.size() == 1) read_labels(images, folder / parts[0].name, request, notes);
    return images;
  }
  if (parts.empty()) parts = data_files(listing, true, predicts_tokens(request.model));
  if (!parts.empty()) return read_data_files(folder, parts, request, notes);
  if (listing.folders.size() == 1) return read_folder(listing.folders[0], request, notes);
  refuse(folder.string(),
         "the folder is empty of data: it holds no images, IDX files, CIFAR batches, arrays or tables");
}

Samples synthesize(const std::string& name, const ModelSpec& model) {
  const auto count = parse_number<Index>(name.substr(spellings::synthetic.size()));
  if (!(count > 0)) refuse(name, "the number of samples must be a whole number from 1, as in synthetic:1024");
  if (model.input.rank() == 0 || model.outputs == 0)
    refuse(name, "synthetic samples take their shape from a model, which must state its input and its outputs");
  const Dataset data = synthetic_dataset(SyntheticOptions::for_model(model, *count));
  const Array labels = data.targets.converted(DType::f64).reshaped({*count, data.targets.size() / *count});
  return {
      .name = name, .format = "synthetic", .features = data.features, .labels = {.source = name, .numbers = labels}};
}

void require_applicable(const Request& request, const Samples& samples) {
  const DataSource& source = request.source;
  const auto require = [&](bool given, bool applies, std::string_view option, std::string_view subject) {
    if (given && !applies) refuse(source.path.string(), fmt::format("{} applies only to {}", option, subject));
  };
  const bool is_table = samples.format == "csv", has_table = is_table || !samples.labels.lines.empty();
  require(!source.label_columns.empty(), has_table, "--label-column", "tables");
  require(!source.ignore_columns.empty(), is_table, "--ignore-columns", "tables");
  require(!source.keep_columns.empty(), is_table, "--keep-columns", "tables");
  require(source.header.has_value(), is_table, "--header", "tables");
  require(source.separator.has_value(), has_table, "--separator", "tables");
  require(source.decimal.has_value(), has_table, "--decimal", "tables");
  require(source.date_order.has_value(), is_table, "--date-order", "tables");
  require(source.split.has_value(), samples.split.has_value(), "--split",
          "folders and npz files that name their splits");
  require(source.layout.has_value(),
          is_table || samples.format == "idx" || samples.format.starts_with("np") ||
              (samples.format == "images" && request.purpose != Purpose::training),
          "--layout", "arrays and tables");
  require(source.stream == Streaming::yes, samples.format == "images" || samples.tokens, "--stream",
          "image files, and text and npy files of tokens");
  require(!source.labels.empty(), samples.format != "synthetic", "--labels", "files");
}

}  // namespace

Samples read_samples(const Request& request, Notes& notes) {
  const DataSource& source = request.source;
  std::error_code ignored;
  Samples samples = source.path.string().starts_with(spellings::synthetic) ? synthesize(source.path, request.model)
                    : fs::is_directory(source.path, ignored)               ? read_folder(source.path, request, notes)
                                                                           : read_file(source.path, request, notes);
  if (samples.file.empty()) samples.file = source.path;
  if (!source.labels.empty() && samples.format != "synthetic") read_labels(samples, source.labels, request, notes);
  if (samples.size() == 0) refuse(samples.name, "the data set is empty: it holds 0 samples");
  if (!request.model.inputs.empty() && samples.inputs.empty() && samples.format != "synthetic")
    refuse(samples.name, "a model with several inputs takes an npz file that has an array for each");
  if (request.is_users_own) require_applicable(request, samples);
  if (predicts_tokens(request.model) && samples.features && !samples.labels && request.purpose != Purpose::prediction)
    cut_corpus(request, samples);
  return samples;
}

}  // namespace yoke::detail::io
