#include "yoke/data/preprocessing/samples.hpp"

#include <cmath>
#include <functional>
#include <set>

#include <fmt/core.h>

#include "yoke/data/formats/cells.hpp"
#include "yoke/data/formats/cifar.hpp"
#include "yoke/data/formats/csv.hpp"
#include "yoke/data/formats/formats.hpp"
#include "yoke/data/formats/idx_format.hpp"
#include "yoke/data/formats/image_folder.hpp"
#include "yoke/data/formats/npy.hpp"
#include "yoke/data/formats/npz.hpp"
#include "yoke/data/formats/parts.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/runtime/error.hpp"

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
  return samples.features ? samples.features.shape() : Shape{samples.size(), 1, 1, 1};
}

void set_labels(Samples& samples, const std::string& name, StoredArray array) {
  const Shape shape = array.values ? array.values.shape() : Shape{std::ssize(array.words)};
  require_paired(samples.name, shape_of(samples), name, shape);
  samples.labels = {.source = name, .words = std::move(array.words)};
  if (array.values)
    samples.labels.numbers = array.values.converted(DType::f64).reshaped({shape[0], shape.sample().size()});
}

void read_labels(Samples& samples, const fs::path& file, Notes& notes) {
  const Format format = format_of(file);
  if (format != Format::table) {
    StoredArray array = read_array(file);
    if (format == Format::idx) array.values = without_qmnist_extras(array.values);
    return set_labels(samples, file.string(), std::move(array));
  }
  // A file of class names alone does not show whether its first line is one of them, but the count does.
  Table table = read_csv(file, false, notes);
  const bool has_header = table.rows() == samples.size() + 1 && table.columns.back().first_word() == 0;
  if (has_header) table = read_csv(file, true, notes);
  std::vector<Index> columns;
  for (Index column = 0; column < table.width(); ++column) {
    const std::string name = lower_case(table.columns[column].name);
    if (name != "id" && (!has_header || !name.empty())) columns.push_back(column);
  }
  if (columns.empty()) refuse(table.name, "has no column of labels");
  require_paired(samples.name, shape_of(samples), table.name, {table.rows()});
  samples.labels = labels_from(table, columns, false);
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

Samples read_npz(const fs::path& file, std::optional<Split> asked, Split preferred, Notes& notes) {
  const std::string place = file.string();
  const std::vector<std::string> names = npz_names(file);
  std::vector<Part> parts(names.begin(), names.end());
  if (parts.size() == 1) parts[0].role = Part::features;
  const Selection selection = select_parts(place, parts, asked, preferred);
  const auto features = selection.one(Part::features, place);
  if (!features || std::ranges::count(names, "arr_2") > 0) {
    refuse(place,
           fmt::format("cannot tell which of {} holds the samples; name the arrays x and y, or x_train, y_train, "
                       "x_test and y_test",
                       listed(names)));
  }
  const auto title = [&](const std::string& name) { return fmt::format("{}[{}]", place, name); };
  Samples samples = from_array(title(*features), "npz", read_npz_array(file, *features));
  if (const auto name = selection.one(Part::labels, place))
    set_labels(samples, title(*name), read_npz_array(file, *name));
  if (const auto name = selection.one(Part::lengths, place))
    set_lengths(samples, title(*name), read_npz_array(file, *name));
  std::vector<std::string> unused;
  for (const Part& part : parts) {
    if (part.role == Part::unknown || part.role == Part::other) unused.push_back(part.name);
  }
  if (!unused.empty()) notes.remarks.push_back(fmt::format("{}: arrays that are not used: {}", place, listed(unused)));
  samples.is_split = selection.is_split;
  samples.has_test_split = selection.has_test_split;
  return samples;
}

Samples read_file(const fs::path& file, const DataSource& source, Split preferred, Notes& notes) {
  const std::string name = file.string();
  const Format format = format_of(file);
  if (format == Format::npz) return read_npz(file, source.split, preferred, notes);
  if (format == Format::cifar) return read_cifar({&file, 1});
  if (format == Format::table) return {.name = name, .format = "csv", .table = read_csv(file, source.header, notes)};
  if (format == Format::jpeg || format == Format::png) {
    return {.name = name, .format = "images", .images = FileList(file), .full_scale = 255};
  }
  return from_array(name, format == Format::idx ? "idx" : "npy", read_array(file));
}

/// The files of a folder that hold arrays, or else tables. Of several copies of one, the unpacked copy is kept.
std::vector<Part> data_files(const Listing& listing, bool tables) {
  std::vector<Part> parts;
  std::set<std::string> seen;
  for (const fs::path& file : listing.files) {
    Part part(file.filename().string());
    const bool is_packed = file.extension() == ".gz" || file.extension() == ".xz";
    const fs::path unpacked = is_packed ? file.stem() : file.filename();
    const bool is_named = part.split || part.role != Part::unknown;
    try {
      const Format format = format_of(file);
      if (format == Format::jpeg || format == Format::png || tables != (format == Format::table)) continue;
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

Samples read_data_files(const fs::path& folder, const std::vector<Part>& parts, const DataSource& source,
                        Split preferred, Notes& notes) {
  const std::string place = folder.string();
  const Selection selection = select_parts(place, parts, source.split, preferred);
  std::vector<fs::path> files;
  for (const std::string& name : selection.all(Part::features)) files.push_back(folder / name);
  if (files.empty()) refuse(place, fmt::format("holds {} but no samples to go with it", in_quotes(parts[0].name)));

  Samples samples;
  if (std::ranges::all_of(files, [](const fs::path& file) { return format_of(file) == Format::cifar; })) {
    samples = read_cifar(files);
    samples.name = place;
    if (files[0].filename().string().starts_with("data_batch") && files.size() < 5) {
      notes.warnings.push_back(fmt::format("{}: holds {} of CIFAR-10's five training batches", place, files.size()));
    }
  } else {
    const fs::path file = folder / *selection.one(Part::features, place);
    samples = read_file(file, source, preferred, notes);
    samples.file = file;
  }
  const auto labels = source.labels.empty() ? selection.one(Part::labels, place) : std::nullopt;
  if (labels) read_labels(samples, folder / *labels, notes);
  if (const auto name = selection.one(Part::lengths, place)) {
    set_lengths(samples, (folder / *name).string(), read_array(folder / *name));
  }
  samples.is_split |= selection.is_split;
  samples.has_test_split |= selection.has_test_split;
  return samples;
}

Samples read_folder(const fs::path& folder, const DataSource& source, Split preferred, Notes& notes) {
  const Listing listing(folder);
  std::vector<Part> parts = data_files(listing, false);
  // Arrays that are named as a data set outrank any pictures; class folders outrank other arrays.
  const bool is_data_set =
      std::ranges::any_of(parts, [](const Part& part) { return part.split && part.role == Part::features; });
  if (is_data_set) return read_data_files(folder, parts, source, preferred, notes);
  Notes image_notes;
  Samples images = list_images(folder, source.split, preferred, image_notes);
  if (images.labels || (parts.empty() && !images.images.empty())) {
    std::ranges::move(image_notes.remarks, std::back_inserter(notes.remarks));
    std::ranges::move(image_notes.warnings, std::back_inserter(notes.warnings));
    return images;
  }
  if (parts.empty()) parts = data_files(listing, true);
  if (!parts.empty()) return read_data_files(folder, parts, source, preferred, notes);
  if (listing.folders.size() == 1) return read_folder(listing.folders[0], source, preferred, notes);
  refuse(folder.string(),
         "the folder is empty of data: it holds no images, IDX files, CIFAR batches, arrays or tables");
}

}  // namespace

std::string Labels::place(Index n) const {
  return lines.empty() ? fmt::format("{}, sample {}", source, n) : fmt::format("{}, line {}", source, lines[n]);
}

Index Samples::size() const { return table ? table->rows() : features ? features.shape()[0] : images.size(); }

Samples read_samples(const DataSource& source, Split preferred, Notes& notes) {
  std::error_code ignored;
  Samples samples = fs::is_directory(source.path, ignored) ? read_folder(source.path, source, preferred, notes)
                                                           : read_file(source.path, source, preferred, notes);
  if (samples.file.empty()) samples.file = source.path;
  if (!source.labels.empty()) read_labels(samples, source.labels, notes);
  if (samples.size() == 0) refuse(samples.name, "the data set is empty: it holds 0 samples");
  return samples;
}

void require_applicable(const DataSource& source, const Samples& samples) {
  const auto require = [&](bool given, bool applies, std::string_view option, std::string_view subject) {
    if (given && !applies) refuse(source.path.string(), fmt::format("{} applies only to {}", option, subject));
  };
  const bool is_table = samples.format == "csv";
  require(!source.label_columns.empty(), is_table, "--label-column", "tables");
  require(!source.ignore_columns.empty(), is_table, "--ignore-columns", "tables");
  require(source.header.has_value(), is_table, "--header", "tables");
  require(source.split.has_value(), samples.is_split, "--split", "folders and npz files that name their splits");
  require(source.layout.has_value(), is_table || samples.format == "idx" || samples.format.starts_with("np"),
          "--layout", "arrays and tables");
  require(source.stream == Streaming::yes, samples.format == "images", "--stream", "image files");
  require(!source.labels.empty(), samples.format != "synthetic", "--labels", "files");
}

}  // namespace yoke::detail::io
