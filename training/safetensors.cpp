#include "yoke/training/safetensors.hpp"

#include <bit>
#include <cstring>
#include <fstream>
#include <mutex>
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
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

// docs/reference/checkpoints.md lists these.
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

float from_bf16(std::uint16_t bits) { return std::bit_cast<BFloat16>(bits); }

struct ElementType {
  std::string_view name;
  DType stored;
  float (*widen)(std::uint16_t) = nullptr;
};

constexpr ElementType element_types[] = {
    {"F32", DType::f32},      {"F64", DType::f64},           {"I64", DType::i64},
    {"I32", DType::i32},      {"U16", DType::u16},           {"U8", DType::u8},
    {"BOOL", DType::boolean}, {"F16", DType::u16, from_f16}, {"BF16", DType::bf16, from_bf16}};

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
    if (name != metadata_key) entries.push_back(read_entry(name, fields));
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

std::uint32_t crc_of(std::span<const std::byte> bytes, std::uint32_t so_far = 0) {
  return crc32_gzip_refl(so_far, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
}

std::uint32_t crc_of_next(std::istream& in, Index bytes) {
  constexpr Index most = 256 << 10;  // which stays in the cache
  std::vector<std::byte> buffer(std::min(bytes, most));
  std::uint32_t crc = 0;
  for (; bytes > 0; bytes -= most) {
    const std::span piece = std::span(buffer).first(std::min(bytes, most));
    read_bytes(in, piece);
    crc = crc_of(piece, crc);
  }
  return crc;
}

using TensorCrcs = std::map<std::string, std::uint32_t>;

/// docs/reference/checkpoints.md defines it. It leaves out where the tensors lie, so that any library may rewrite the
/// file.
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

/// What the sources of one file share.
struct OpenFile {
  fs::path name;
  std::ifstream in;
  Index data_start = 0;
  std::mutex mutex;

  Array read(const ElementType& type, Index offset, const Shape& shape) {
    Array stored(type.widen ? DType::u16 : type.stored, shape);
    explained(name.string(), [&] {
      const std::scoped_lock lock(mutex);
      read_bytes(in.seekg(data_start + offset), stored.bytes());
    });
    if (type.stored == DType::boolean)
      std::ranges::replace_if(stored.bytes(), [](std::byte byte) { return byte > std::byte{1}; }, std::byte{1});
    if (!type.widen) return stored;
    Array wide(DType::f32, shape);
    std::ranges::transform(stored.as<std::uint16_t>(), wide.as<float>().begin(), type.widen);
    return wide;
  }
};

TensorSource source_in(const std::shared_ptr<OpenFile>& file, const Entry& entry) {
  TensorSource source{entry.type->widen ? DType::f32 : entry.type->stored, entry.shape};
  source.rows = [file, entry, whole = source](Index first, Index count) {
    if (first < 0 || count < 0 || count > whole.row_count() - first)
      throw Error(fmt::format("tensor '{}' has no rows {} to {}", entry.name, first, first + count));
    const Index row_bytes = (entry.end - entry.begin) / std::max<Index>(whole.row_count(), 1);
    return file->read(*entry.type, entry.begin + first * row_bytes, whole.shape_of(count));
  };
  return source;
}

Safetensors content_of(const std::shared_ptr<OpenFile>& file) {
  std::ifstream& in = file->in;
  std::error_code error;
  std::ignore = fs::file_size(file->name, error);  // which fails for a folder, and for a pipe that would block
  if (!error) in.open(file->name, std::ios::binary | std::ios::ate);
  if (error || !in) throw InputError("cannot be read: " + (error ? error.message() : std::strerror(errno)));
  const Index file_bytes = in.tellg();

  const json header = parse_strictly("its header", read_header(in.seekg(0), file_bytes), header_depth);
  file->data_start = in.tellg();
  Safetensors content;
  if (const json metadata = header.value(metadata_key, json()); !metadata.is_null()) {
    const auto is_text = [](const json& value) { return value.is_string(); };
    if (!metadata.is_object() || !std::all_of(metadata.begin(), metadata.end(), is_text))
      throw InputError("its metadata is not a map of strings");
    metadata.get_to(content.metadata);
  }
  const auto checksum = content.metadata.extract(checksum_key);
  TensorCrcs crcs;
  for (const Entry& entry : read_entries(header, file_bytes - file->data_start)) {
    content.tensors[entry.name] = source_in(file, entry);
    if (checksum) crcs[entry.name] = crc_of_next(in, entry.end - entry.begin);
  }
  if (checksum && checksum.mapped() != checksum_of(header, crcs)) {
    throw InputError(
        fmt::format("is damaged: its checksum does not match; if you edited it yourself, remove {} from its metadata",
                    checksum_key));
  }
  return content;
}

}  // namespace

Safetensors open_safetensors(const fs::path& file) {
  require_not_an_output(file);
  const auto opened = std::make_shared<OpenFile>();
  opened->name = file;
  return explained(file.string(), [&] { return content_of(opened); });
}

void write_safetensors(const fs::path& file, const Safetensors& content) {
  // Readers map the file, so each tensor must be aligned: the widest elements go first.
  std::vector<std::pair<std::string, TensorSource>> tensors(content.tensors.begin(), content.tensors.end());
  std::ranges::stable_sort(tensors, std::greater(), [](const auto& named) { return size_of(named.second.dtype); });

  json header{{metadata_key, content.metadata}};
  std::size_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const std::size_t bytes = tensor.shape.size() * size_of(tensor.dtype);
    header[name] = {{"dtype", std::ranges::find(element_types, tensor.dtype, &ElementType::stored)->name},
                    {"shape", std::vector(tensor.shape.begin(), tensor.shape.end())},
                    {"data_offsets", {offset, offset + bytes}}};
    offset += bytes;
  }
  const auto sealed_header = [&](const TensorCrcs& crcs) {
    header[metadata_key][checksum_key] = checksum_of(header, crcs);
    return header_bytes(header);
  };
  const auto pass_over_tensors = [&](io::OutputFile* out) {
    TensorCrcs crcs;
    for (const auto& [name, tensor] : tensors) {
      std::uint32_t& crc = crcs[name];
      for_each_piece(tensor, [&](Index, const Array& piece) {
        crc = crc_of(piece.bytes(), crc);
        if (out) out->write({reinterpret_cast<const char*>(piece.bytes().data()), piece.bytes().size()});
      });
    }
    return crcs;
  };

  // The header comes first but depends on every tensor. A file gets it again at the end; a pipe takes a dry run.
  io::OutputFile out(file);
  out.write(sealed_header(out.can_rewind() ? TensorCrcs() : pass_over_tensors(nullptr)));
  const TensorCrcs crcs = pass_over_tensors(&out);
  if (out.can_rewind()) {
    out.rewind();
    out.write(sealed_header(crcs));
  }
  out.commit();
}

void require_room_for(const fs::path& file, const TensorSources& tensors) {
  double bytes = 0;
  for (const auto& [name, tensor] : tensors) bytes += static_cast<double>(tensor.shape.size() * size_of(tensor.dtype));
  explained(file.string(), [&] { io::require_memory("its tensors", bytes); });
}

}  // namespace yoke::detail
