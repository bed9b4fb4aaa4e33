#include "yoke/data/formats/idx.hpp"

#include <cmath>
#include <limits>

#include <fmt/core.h>

#include "yoke/data/formats/elements.hpp"
#include "yoke/data/formats/idx_format.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke {
namespace detail::io {
namespace {

struct ElementType {
  char code;
  char kind;
  int bytes;
};
constexpr ElementType element_types[] = {{0x08, 'u', 1}, {0x09, 'i', 1}, {0x0b, 'i', 2},
                                         {0x0c, 'i', 4}, {0x0d, 'f', 4}, {0x0e, 'f', 8}};

const ElementType* element_type(char code) {
  const ElementType* type = std::ranges::find(element_types, code, &ElementType::code);
  return type == std::end(element_types) ? nullptr : type;
}

bool is_qmnist(const Shape& shape) { return shape.rank() == 2 && shape[1] == 8; }

}  // namespace

bool is_idx(std::string_view head) {
  return head.size() >= 4 && head[0] == 0 && head[1] == 0 && element_type(head[2]) && head[3] >= 1 &&
         head[3] <= Shape::max_rank;
}

ArrayHeader read_idx_header(Stream& stream) {
  const std::string magic = stream.take(4, "the IDX header");
  if (!is_idx(magic)) refuse(stream.name(), "not an IDX file: it does not start with an IDX magic number");
  std::vector<Index> extents(magic[3]);
  for (Index& extent : extents) {
    for (const unsigned char byte : stream.take(4, "the IDX header")) extent = extent << 8 | byte;
  }
  if (extents.size() == 3) extents.insert(extents.begin() + 1, 1);
  const ElementType& type = *element_type(magic[2]);
  return {type.kind, type.bytes, true, checked_shape(stream, extents, type.bytes)};
}

Array without_qmnist_extras(const Array& labels) {
  if (labels.dtype() != DType::i32 || !is_qmnist(labels.shape())) return labels;
  const Array classes(DType::i32, {labels.shape()[0]});
  for (Index n = 0; n < classes.size(); ++n) classes.as<std::int32_t>()[n] = labels.as<std::int32_t>()[n * 8];
  return classes;
}

void require_paired(std::string_view samples_name, const Shape& samples, std::string_view labels_name,
                    const Shape& labels) {
  const std::string both = fmt::format("{} holds {} samples of shape {} and {} holds {} labels", samples_name,
                                       samples[0], to_string(samples.sample()), labels_name, labels[0]);
  if (labels.rank() > 2 && samples.size() == samples[0]) {
    throw InputError(fmt::format("samples and labels are swapped: {} of shape {}", both, to_string(labels.sample())));
  }
  if (samples[0] != labels[0]) throw InputError("samples and labels differ in number: " + both);
  if (samples[0] == 0) throw InputError("the data set is empty: " + both);
}

}  // namespace detail::io

IdxPair fashion_mnist(Split split) {
  namespace fs = std::filesystem;
  const fs::path folder = detail::environment("YOKE_FASHION_MNIST").value_or("/usr/share/datasets/fashion-mnist");
  const auto find = [&](std::string_view content) {
    const std::string name = fmt::format("{}-{}-ubyte", split == Split::train ? "train" : "t10k", content);
    for (const char* suffix : {"", ".gz", ".xz"}) {
      std::error_code ignored;
      if (fs::path file = folder / (name + suffix); fs::is_regular_file(file, ignored)) return file;
    }
    detail::io::refuse((folder / (name + ".gz")).string(),
                       "not found; install the package dataset-fashion-mnist, or set YOKE_FASHION_MNIST to its folder");
  };
  return {find("images-idx3"), find("labels-idx1")};
}

Dataset read_idx(const std::filesystem::path& images, const std::filesystem::path& labels, std::optional<Index> limit) {
  using namespace detail::io;
  if (limit && *limit < 1) throw InputError(fmt::format("the limit must be at least 1, not {}", *limit));
  Stream image_stream = Stream::open(images);
  Stream label_stream = Stream::open(labels);
  const ArrayHeader image_header = read_idx_header(image_stream);
  const ArrayHeader label_header = read_idx_header(label_stream);
  require_paired(image_stream.name(), image_header.shape, label_stream.name(), label_header.shape);
  if (image_header.shape.rank() == 1) refuse(image_stream.name(), "holds labels, where images are expected");

  const Index count = std::min(image_header.shape[0], limit.value_or(image_header.shape[0]));
  const Array classes = without_qmnist_extras(read_elements(label_stream, label_header, count).values);
  if (classes.size() != count) {
    refuse(label_stream.name(), fmt::format("holds shape {}, not one label per image", to_string(label_header.shape)));
  }
  const Array numbers = classes.converted(DType::f64);
  for (Index n = 0; const double label : numbers.as<double>()) {
    if (label < 0 || label != std::floor(label) || label > std::numeric_limits<std::int32_t>::max()) {
      refuse(label_stream.name(), fmt::format("sample {}: label {} is not a whole number from 0", n, label));
    }
    ++n;
  }

  const StoredArray pixels = read_elements(image_stream, image_header, count);
  Dataset data{.features = pixels.values, .targets = classes.converted(DType::i32).reshaped({count})};
  if (pixels.full_scale > 0) data.scaling = {{1 / pixels.full_scale}, {0}};
  return data;
}

}  // namespace yoke
