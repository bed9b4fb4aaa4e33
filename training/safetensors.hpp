#pragma once

#include <filesystem>
#include <map>

#include "yoke/runtime/array.hpp"

namespace yoke::detail {

/// The content of a safetensors file.
struct TensorFile {
  std::map<std::string, Array> tensors;
  std::map<std::string, std::string> metadata;
};

/// F16 and BF16 tensors become f32. Throws InputError, naming the file and the cause, unless the header is sound and
/// its tensors cover the rest of the file exactly; nothing large is allocated before that is known.
TensorFile read_safetensors(const std::filesystem::path& file);

/// The file's bytes, which are the same for the same content.
std::string to_safetensors(const TensorFile& content);

}  // namespace yoke::detail
