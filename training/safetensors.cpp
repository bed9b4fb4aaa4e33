#include "yoke/training/safetensors.hpp"

#include <bit>
#include <cstring>
#include <tuple>

#include <fmt/core.h>
#include <isa-l/crc.h>

#include "yoke/data/output_file.hpp"
#include "yoke/data/streaming/stream.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/explained.hpp"
#include "yoke/runtime/support/output_claim.hpp"
#include "yoke/runtime/support/strict_json.hpp"

namespace yoke::detail {

struct ElementType {
  std::string_view name;
  DType stored;
  float (*widen)(std::uint16_t) = nullptr;
};

namespace {

namespace fs = std::filesystem;
using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

// docs/checkpoints.md lists these.
constexpr std::uint64_t most_header_bytes = 100'000'000;
constexpr int header_depth = 3;

constexpr auto metadata_key = "__metadata__", checksum_key = "yoke.checksum";

float from_f16(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float magnitude = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                          : exponent == 0 ? std::ldexp(static_cast<float>(fraction), -24)
                                          : std::ldexp(static_cast<float>(fraction + 1024), exponent - 25);
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

float from_bf16(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

constexpr ElementType element_types[] = {
    {"F32", DType::f32},      {"F64", DType::f64},           {"I64", DType::i64},
    {"I32", DType::i32},      {"U16", DType::u16},           {"U8", DType::u8},
    {"BOOL", DType::boolean}, {"F16", DType::u16, from_f16}, {"BF16", DType::bf16, from_bf16}};

struct NamedEntry : SafetensorsReader::Entry {
  std::string name;
  Shape shape;
};

std::vector<Index> counts_in(const json& list, std::string_view key) {
  const auto is_count = [](const json& value) { return value.is_number_unsigned() && value.get<Index>() >= 0; };
  if (!list.is_array() || !std::all_of(list.begin(), list.end(), is_count))
    throw InputError(fmt::format("its \"{}\" is not a list of whole numbers", key));
  return list;
}

NamedEntry read_entry(const std::string& name, const json& fields) try {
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
  return {{type, range[0], range[1]}, name, shape};
} catch (const InputError& error) {
  throw InputError(fmt::format("tensor '{:.80}': {}", name, error.what()));
}

/// In the order of their bytes.
std::vector<NamedEntry> read_entries(const json& header, Index data_bytes) {
  std::vector<NamedEntry> entries;
  for (const auto& [name, fields] : header.items()) {
    if (name != metadata_key) entries.push_back(read_entry(name, fields));
  }
  std::ranges::sort(entries, {}, [](const NamedEntry& entry) { return std::pair(entry.begin, entry.end); });
  Index covered = 0;
  for (const NamedEntry& entry : entries) {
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

/// Passes the next `bytes` of `in` to `use` in pieces that stay in the cache.
void read_in_pieces(std::istream& in, Index bytes, const std::function<void(std::span<const std::byte>)>& use) {
  constexpr Index most = 256 << 10;
  std::vector<std::byte> buffer(std::min(bytes, most));
  for (; bytes > 0; bytes -= most) {
    const std::span piece = std::span(buffer).first(std::min(bytes, most));
    read_bytes(in, piece);
    use(piece);
  }
}

std::uint32_t crc_of(std::span<const std::byte> bytes, std::uint32_t so_far = 0) {
  return crc32_gzip_refl(so_far, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

using TensorCrcs = std::map<std::string, std::uint32_t>;

/// docs/checkpoints.md defines it. It leaves out where the tensors lie, so that any library may rewrite the file.
std::string checksum_of(json header, const TensorCrcs& crcs) {
  header[metadata_key].erase(checksum_key);
  for (const auto& [name, crc] : crcs) {
    header[name].erase("data_offsets");
    header[name]["crc32"] = crc;
  }
  const std::string text = dump(header);
  return fmt::format("{:08x}", crc_of(std::as_bytes(std::span(text))));
}

/// The length and the JSON, padded so that the tensors after them are aligned.
std::string header_bytes(const json& header) {
  std::string text = dump(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = text.size();
  if (length > most_header_bytes)
    throw Error(fmt::format("the header would take {} bytes; the limit is {}", length, most_header_bytes));
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

Array announced_tensor(const TensorSource& source, const std::string& name, const TensorType& type) {
  Array tensor = source(name);
  if (!tensor || tensor.dtype() != type.dtype || tensor.shape() != type.shape)
    throw Error(fmt::format("tensor '{}' is not the {} {} that was announced", name, to_string(type.dtype),
                            to_string(type.shape)));
  return tensor;
}

}  // namespace

SafetensorsReader::SafetensorsReader(fs::path file) : file_(std::move(file)) {
  require_not_an_output(file_);
  explained(file_.string(), [&] {
    std::error_code error;
    std::ignore = fs::file_size(file_, error);  // which fails for a folder, and for a pipe that would block
    if (!error) in_.open(file_, std::ios::binary | std::ios::ate);
    if (error || !in_) throw InputError("cannot be read: " + (error ? error.message() : std::strerror(errno)));
    const Index file_bytes = in_.tellg();

    const json header = parse_strictly("its header", read_header(in_.seekg(0), file_bytes), header_depth);
    if (const json metadata = header.value(metadata_key, json()); !metadata.is_null()) {
      const auto is_text = [](const json& value) { return value.is_string(); };
      if (!metadata.is_object() || !std::all_of(metadata.begin(), metadata.end(), is_text))
        throw InputError("its metadata is not a map of strings");
      metadata.get_to(header_.metadata);
    }
    const auto checksum = header_.metadata.extract(checksum_key);
    const Index start = in_.tellg();
    TensorCrcs crcs;
    for (const NamedEntry& entry : read_entries(header, file_bytes - start)) {
      header_.tensors[entry.name] = {entry.type->widen ? DType::f32 : entry.type->stored, entry.shape};
      entries_[entry.name] = {entry.type, start + entry.begin, start + entry.end};
      std::uint32_t& crc = crcs[entry.name];
      if (checksum) read_in_pieces(in_, entry.end - entry.begin, [&](auto piece) { crc = crc_of(piece, crc); });
    }
    if (checksum && checksum.mapped() != checksum_of(header, crcs)) {
      throw InputError(
          fmt::format("is damaged: its checksum does not match; if you edited it yourself, remove {} from its metadata",
                      checksum_key));
    }
  });
}

void SafetensorsReader::read(const std::string& name, std::span<std::byte> into) {
  explained(file_.string(), [&] {
    if (!entries_.contains(name)) throw InputError(fmt::format("has no tensor '{}'", name));
    if (into.size() != header_.tensors.at(name).bytes())
      throw InputError(
          fmt::format("tensor '{}' takes {} bytes, not {}", name, header_.tensors.at(name).bytes(), into.size()));
    const Entry& entry = entries_.at(name);
    in_.seekg(entry.begin);
    if (entry.type->widen) {
      auto* wide = reinterpret_cast<float*>(into.data());
      read_in_pieces(in_, entry.end - entry.begin, [&](std::span<const std::byte> piece) {
        const auto* narrow = reinterpret_cast<const std::uint16_t*>(piece.data());
        wide = std::transform(narrow, narrow + piece.size() / sizeof *narrow, wide, entry.type->widen);
      });
    } else {
      read_bytes(in_, into);
    }
    if (entry.type->stored == DType::boolean)
      std::ranges::replace_if(into, [](std::byte byte) { return byte > std::byte{1}; }, std::byte{1});
  });
}

Array SafetensorsReader::read(const std::string& name) {
  const auto type = header_.tensors.find(name);
  Array tensor = type == header_.tensors.end() ? Array() : Array(type->second.dtype, type->second.shape);
  read(name, tensor.bytes());
  return tensor;
}

void write_safetensors(const fs::path& file, const SafetensorsHeader& header, const TensorSource& source) {
  // Readers map the file, so each tensor must be aligned: the widest elements go first.
  std::vector<std::pair<std::string, TensorType>> tensors(header.tensors.begin(), header.tensors.end());
  std::ranges::stable_sort(tensors, std::greater(), [](const auto& named) { return size_of(named.second.dtype); });

  json fields{{metadata_key, header.metadata}};
  std::size_t offset = 0;
  for (const auto& [name, type] : tensors) {
    fields[name] = {{"dtype", std::ranges::find(element_types, type.dtype, &ElementType::stored)->name},
                    {"shape", std::vector(type.shape.begin(), type.shape.end())},
                    {"data_offsets", {offset, offset + type.bytes()}}};
    offset += type.bytes();
  }
  TensorCrcs crcs;
  const auto sealed_header = [&] {
    fields[metadata_key][checksum_key] = checksum_of(fields, crcs);
    return header_bytes(fields);
  };

  // The header comes first but depends on every tensor. A file gets it again at the end; a pipe takes a dry run.
  io::OutputFile out(file);
  if (!out.can_rewind()) {
    for (const auto& [name, type] : tensors) crcs[name] = crc_of(announced_tensor(source, name, type).bytes());
  }
  out.write(sealed_header());
  for (const auto& [name, type] : tensors) {
    const Array tensor = announced_tensor(source, name, type);
    crcs[name] = crc_of(tensor.bytes());
    out.write({reinterpret_cast<const char*>(tensor.bytes().data()), tensor.bytes().size()});
  }
  if (out.can_rewind()) {
    out.rewind();
    out.write(sealed_header());
  }
  out.commit();
}

TensorFile read_safetensors(const fs::path& file) {
  SafetensorsReader reader(file);
  double bytes = 0;
  for (const auto& [name, type] : reader.header().tensors) bytes += static_cast<double>(type.bytes());
  explained(file.string(), [&] { io::require_memory("its tensors", bytes); });
  TensorFile content{.metadata = reader.header().metadata};
  for (const auto& [name, type] : reader.header().tensors) content.tensors[name] = reader.read(name);
  return content;
}

void write_safetensors(const fs::path& file, const TensorFile& content) {
  SafetensorsHeader header{.metadata = content.metadata};
  for (const auto& [name, tensor] : content.tensors) header.tensors[name] = {tensor.dtype(), tensor.shape()};
  write_safetensors(file, header, [&](const std::string& name) { return content.tensors.at(name); });
}

}  // namespace yoke::detail
