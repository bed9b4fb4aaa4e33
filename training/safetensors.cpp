#include "yoke/training/safetensors.hpp"

#include <bit>
#include <cstring>
#include <fstream>

#include <fmt/core.h>

#include "yoke/data/streaming/stream.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/strict_json.hpp"

namespace yoke::detail {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

// docs/checkpoints.md lists these.
constexpr std::uint64_t most_header_bytes = 100'000'000;
constexpr int header_depth = 3;

float from_f16(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float magnitude = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                          : exponent == 0 ? std::ldexp(static_cast<float>(fraction), -24)
                                          : std::ldexp(static_cast<float>(fraction + 1024), exponent - 25);
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

float from_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

struct ElementType {
  std::string_view name;
  DType stored;
  float (*widen)(std::uint16_t) = nullptr;
};

constexpr ElementType element_types[] = {
    {"F32", DType::f32}, {"F64", DType::f64}, {"I64", DType::i64},           {"I32", DType::i32},
    {"U16", DType::u16}, {"U8", DType::u8},   {"F16", DType::u16, from_f16}, {"BF16", DType::u16, from_bf16}};

struct Entry {
  std::string name;
  const ElementType* type;
  Shape shape;
  Index begin, end;
};

std::vector<Index> counts_in(const json& list, std::string_view key) {
  const auto is_count = [](const json& value) { return value.is_number_unsigned() && value.get<Index>() >= 0; };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_count))
    throw InputError(fmt::format("its \"{}\" is not a list of whole numbers", key));
  return list;
}

Entry read_entry(const std::string& name, const json& fields) try {
  if (!fields.is_object() || !fields.contains("dtype") || !fields.contains("shape") || !fields.contains("data_offsets"))
    throw InputError(R"(it needs "dtype", "shape" and "data_offsets")");
  const std::string type_name =
      fields["dtype"].is_string() ? fields["dtype"].get<std::string>() : dump(fields["dtype"]);
  const auto* type = std::ranges::find(element_types, type_name, &ElementType::name);
  if (type == std::end(element_types))
    throw InputError(fmt::format("its type is {:.20}; save weights as F32, F64, F16 or BF16", type_name));

  const Shape shape(counts_in(fields["shape"], "shape"));
  const std::vector<Index> range = counts_in(fields["data_offsets"], "data_offsets");
  const auto bytes = static_cast<Index>(shape.size() * size_of(type->stored));
  if (range.size() != 2 || range[1] - range[0] != bytes) {
    throw InputError(fmt::format("{} {} takes {} bytes, but its \"data_offsets\" are {:.60}", type->name,
                                 to_string(shape), bytes, dump(fields["data_offsets"])));
  }
  return {name, type, shape, range[0], range[1]};
} catch (const InputError& error) {
  throw InputError(fmt::format("tensor '{:.80}': {}", name, error.what()));
}

/// In the order of their bytes.
std::vector<Entry> read_entries(const json& header, Index data_bytes) {
  std::vector<Entry> entries;
  for (const auto& [name, fields] : header.items()) {
    if (name != "__metadata__") entries.push_back(read_entry(name, fields));
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  Index covered = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != covered) {
      throw InputError(fmt::format("tensor '{:.80}' {} the one before it", entry.name,
                                   entry.begin < covered ? "overlaps" : "leaves a gap after"));
    }
    covered = entry.end;
  }
  if (covered != data_bytes) {
    throw InputError(fmt::format("{}its header describes {} bytes of tensors, but {} follow it",
                                 covered > data_bytes ? "is cut short: " : "", covered, data_bytes));
  }
  return entries;
}

/// Names the files that are most often mistaken for safetensors.
std::string diagnosis(std::string_view head) {
  if (head.starts_with("PK\3\4") || head.starts_with("\x80\2"))
    return "is a zip archive or a pickle, as torch.save writes; save weights with safetensors.torch.save_file";
  if (head.starts_with("version h")) return "is a Git LFS pointer, not the file itself; run git lfs pull";
  if (head.starts_with("\x1f\x8b")) return "is packed with gzip; unpack it";
  if (head.starts_with('<')) return "is a web page, not a safetensors file; download it again";
  if (head.starts_with('{')) return "is JSON, like a model file, not a checkpoint or safetensors weights";
  return "is not a safetensors file";
}

void read_bytes(std::istream& in, std::span<std::byte> into) {
  if (!in.read(reinterpret_cast<char*>(into.data()), std::ssize(into))) throw InputError("cannot be read to its end");
}

std::string read_header(std::istream& in, std::uint64_t file_bytes) {
  std::uint64_t length = 0;
  std::string head(std::min<std::uint64_t>(file_bytes, sizeof length + 1), 0);
  read_bytes(in, std::as_writable_bytes(std::span(head)));
  if (head.size() <= sizeof length || head.back() != '{') throw InputError(head.empty() ? "is empty" : diagnosis(head));
  std::memcpy(&length, head.data(), sizeof length);
  if (length > most_header_bytes)
    throw InputError(fmt::format("its header claims {} bytes; the limit is {}", length, most_header_bytes));
  if (length > file_bytes - sizeof length) throw InputError("is cut short inside its header");
  std::string header(length, 0);
  read_bytes(in.seekg(sizeof length), std::as_writable_bytes(std::span(header)));
  return header;
}

Array read_tensor(std::istream& in, const Entry& entry) {
  Array stored(entry.type->stored, entry.shape);
  read_bytes(in, stored.bytes());
  if (!entry.type->widen) return stored;
  Array wide(DType::f32, entry.shape);
  std::ranges::transform(stored.as<std::uint16_t>(), wide.as<float>().begin(), entry.type->widen);
  return wide;
}

}  // namespace

TensorFile read_safetensors(const fs::path& file) try {
  std::error_code error;
  const std::uint64_t file_bytes = fs::file_size(file, error);
  std::ifstream in;
  if (!error) in.open(file, std::ios::binary);
  if (error || !in) throw InputError("cannot be read: " + (error ? error.message() : std::strerror(errno)));

  const json header = parse_strictly("its header", read_header(in, file_bytes), header_depth);
  TensorFile content;
  if (const json metadata = header.value("__metadata__", json()); !metadata.is_null()) {
    const auto is_text = [](const json& value) { return value.is_string(); };
    if (!metadata.is_object() || !std::all_of(metadata.begin(), metadata.end(), is_text))
      throw InputError("its metadata is not a map of strings");
    metadata.get_to(content.metadata);
  }
  const auto data_bytes = static_cast<Index>(file_bytes - in.tellg());
  const std::vector<Entry> entries = read_entries(header, data_bytes);
  io::require_memory("its tensors", static_cast<double>(data_bytes));
  for (const Entry& entry : entries) content.tensors[entry.name] = read_tensor(in, entry);
  return content;
} catch (const InputError& error) {
  io::refuse(file.string(), error.what());
}

std::string to_safetensors(const TensorFile& content) {
  // Readers map the file, so each tensor must be aligned: the widest elements go first, after a padded header.
  std::vector<std::pair<std::string, Array>> tensors(content.tensors.begin(), content.tensors.end());
  std::ranges::stable_sort(tensors, std::greater(), [](const auto& named) { return size_of(named.second.dtype()); });

  json header = json::object();
  if (!content.metadata.empty()) header["__metadata__"] = content.metadata;
  std::size_t offset = 0;
  for (const auto& [name, array] : tensors) {
    header[name] = {{"dtype", std::ranges::find(element_types, array.dtype(), &ElementType::stored)->name},
                    {"shape", std::vector(array.shape().begin(), array.shape().end())},
                    {"data_offsets", {offset, offset + array.bytes().size()}}};
    offset += array.bytes().size();
  }
  std::string text = dump(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = text.size();
  if (length > most_header_bytes)
    throw Error(fmt::format("the header would take {} bytes; the limit is {}", length, most_header_bytes));

  std::string bytes(reinterpret_cast<const char*>(&length), sizeof length);
  bytes.reserve(sizeof length + length + offset);
  bytes += text;
  for (const auto& [name, array] : tensors)
    bytes.append(reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size());
  return bytes;
}

}  // namespace yoke::detail
