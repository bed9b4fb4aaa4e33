#pragma once

#include <filesystem>
#include <fstream>
#include <functional>
#include <map>

#include "yoke/runtime/array.hpp"

namespace yoke::detail {

struct ElementType;

struct TensorType {
  DType dtype;
  Shape shape;

  std::size_t bytes() const { return shape.size() * size_of(dtype); }
};

/// What a safetensors file holds, but for the tensors' elements.
struct SafetensorsHeader {
  std::map<std::string, TensorType> tensors;
  std::map<std::string, std::string> metadata;
};

/// An open safetensors file, whose tensors are read one at a time. F16 and BF16 tensors appear as f32. It goes on
/// reading the same file if another takes its name. Every InputError names the file and the cause.
class SafetensorsReader {
 public:
  /// Throws InputError unless the header is sound, its tensors cover the rest of the file exactly, and the checksum, if
  /// there is one, is right. Checking that reads the file once, through a small buffer.
  explicit SafetensorsReader(std::filesystem::path file);

  const SafetensorsHeader& header() const { return header_; }
  Array read(const std::string& name);
  /// Reads into memory of the tensor's `bytes()`.
  void read(const std::string& name, std::span<std::byte> into);

  /// A tensor as the file has it.
  struct Entry {
    const ElementType* type;
    Index begin, end;
  };

 private:
  std::filesystem::path file_;
  std::ifstream in_;
  SafetensorsHeader header_;
  std::map<std::string, Entry> entries_;  // with offsets from the file's start
};

/// Gives the tensor of that name, with the type and shape that the header announced.
using TensorSource = std::function<Array(const std::string& name)>;

/// Writes an io::OutputFile with a checksum, holding one tensor at a time; the same content gives the same bytes.
/// `source` is asked for each tensor once, or twice if `file` is a pipe. If it throws, an earlier file stays whole.
void write_safetensors(const std::filesystem::path& file, const SafetensorsHeader& header, const TensorSource& source);

/// The whole content of a safetensors file.
struct TensorFile {
  std::map<std::string, Array> tensors;
  std::map<std::string, std::string> metadata;
};

TensorFile read_safetensors(const std::filesystem::path& file);
void write_safetensors(const std::filesystem::path& file, const TensorFile& content);

}  // namespace yoke::detail
