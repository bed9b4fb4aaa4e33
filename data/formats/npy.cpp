#include "yoke/data/formats/npy.hpp"

#include <charconv>

#include <fmt/core.h>

#include "yoke/data/formats/elements.hpp"
#include "yoke/data/formats/limits.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/data/preprocessing/shapes.hpp"

namespace yoke::detail {
namespace io {
namespace {

Index little_endian(std::string_view bytes) {
  Index value = 0;
  for (int shift = 0; const unsigned char byte : bytes) value |= Index{byte} << 8 * shift++;
  return value;
}

/// The header: a Python dictionary such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 2), }.
class Dictionary {
 public:
  explicit Dictionary(Stream& stream) : stream_(stream) {
    const std::string start = stream.take(npy_magic.size() + 2, "the npy header");
    if (!start.starts_with(npy_magic)) refuse(stream.name(), "not an npy array");
    const int version = static_cast<unsigned char>(start[npy_magic.size()]);
    if (version < 1 || version > 3) refuse(stream.name(), fmt::format("npy version {} is not supported", version));
    const Index size = little_endian(stream.take(version == 1 ? 2 : 4, "the npy header"));
    if (size > limits::npy_header_bytes) {
      refuse(stream.name(),
             fmt::format("its header of {} bytes is over the limit of {}", size, limits::npy_header_bytes));
    }
    text_ = stream.take(size, "the npy header");
    std::erase(text_, ' ');
    std::ranges::replace(text_, '"', '\'');
  }

  bool is_fortran_order() const { return value("fortran_order", "", ",}") == "True"; }

  ArrayHeader header() const {
    if (text_.find("'descr':[") != std::string::npos) {
      refuse(stream_.name(), "holds a structured array; save a plain array of numbers");
    }
    const std::string_view type = value("descr", "'", "'");
    if (type.size() >= 2 && type[1] == 'O') {
      refuse(stream_.name(),
             "holds pickled Python objects, which Yoke never loads; save a plain array, and pad "
             "sequences of different lengths");
    }
    if (type.size() < 3 || std::string_view("biufSU").find(type[1]) == std::string_view::npos) {
      refuse(stream_.name(),
             fmt::format("elements of type {} are not supported; save integers or floats", in_quotes(type)));
    }
    const Index size = number(type.substr(2));
    if (size < 1 || size > limits::npy_header_bytes) malformed();
    const int element_bytes = size * (type[1] == 'U' ? 4 : 1);

    std::vector<Index> extents;
    for (std::string_view rest = value("shape", "(", ")"); !rest.empty();) {
      const std::string_view extent = rest.substr(0, rest.find(','));
      extents.push_back(number(extent));
      rest.remove_prefix(std::min(extent.size() + 1, rest.size()));
    }
    return {type[1], element_bytes, type[0] == '>', checked_shape(stream_, extents, element_bytes)};
  }

 private:
  [[noreturn]] void malformed() const { refuse(stream_.name(), "its npy header is malformed: " + in_quotes(text_)); }

  std::string_view value(std::string_view key, std::string_view opening, std::string_view closers) const {
    const std::string prefix = fmt::format("'{}':{}", key, opening);
    const std::size_t at = text_.find(prefix);
    if (at == std::string::npos) malformed();
    const std::string_view rest = std::string_view(text_).substr(at + prefix.size());
    return rest.substr(0, rest.find_first_of(closers));
  }

  Index number(std::string_view text) const {
    if (text.ends_with('L')) text.remove_suffix(1);  // Python 2
    Index parsed = -1;
    if (std::from_chars(text.begin(), text.end(), parsed).ptr != text.end() || parsed < 0) malformed();
    return parsed;
  }

  const Stream& stream_;
  std::string text_;
};

std::vector<std::string> read_words(Stream& stream, const ArrayHeader& header) {
  if (header.shape.size() != header.shape[0]) refuse(stream.name(), "holds a table of text; save it as CSV");
  std::vector<std::string> words;
  for (Index n = 0; n < header.shape[0]; ++n) {
    std::string word = stream.take(header.element_bytes, "its elements");
    if (header.kind == 'U') word = decoded(word, header.big_endian ? "UTF-32BE" : "UTF-32LE");
    words.push_back(as_utf8(word.c_str()));  // zeros pad it
  }
  stream.skip_rest();
  return words;
}

}  // namespace

StoredArray read_npy(Stream& stream) {
  const Dictionary dictionary(stream);
  const ArrayHeader header = dictionary.header();
  if (header.kind == 'S' || header.kind == 'U') return {.words = read_words(stream, header)};
  StoredArray array = read_elements(stream, header, header.shape[0]);
  if (dictionary.is_fortran_order()) {
    std::vector<Index> extents(header.shape.begin(), header.shape.end());
    std::ranges::reverse(extents);
    std::vector<int> axes;
    for (int axis = header.shape.rank() - 1; axis >= 0; --axis) axes.push_back(axis);
    array.values = transposed(array.values.reshaped(Shape(extents)), axes);
  }
  return array;
}

std::optional<ArrayHeader> read_row_major_header(Stream& stream) {
  const Dictionary dictionary(stream);
  return dictionary.is_fortran_order() ? std::nullopt : std::optional(dictionary.header());
}

}  // namespace io

std::string npy_header(DType dtype, const Shape& shape) {
  std::string extents;
  for (const Index extent : shape) extents += fmt::format("{}, ", extent);
  std::string header = fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}), }}", to_string(dtype)[0],
                                   size_of(dtype), extents);
  constexpr std::size_t prefix_bytes = 10;
  header.append(63 - (prefix_bytes + header.size()) % 64, ' ') += '\n';
  const std::string version_and_size{1, 0, static_cast<char>(header.size()), static_cast<char>(header.size() >> 8)};
  return fmt::format("{}{}{}", io::npy_magic, version_and_size, header);
}

}  // namespace yoke::detail
