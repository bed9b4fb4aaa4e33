#pragma once

#include <filesystem>

#include "yoke/runtime/tensor_source.hpp"

namespace yoke::detail {

/// The content of a safetensors file, with tensors that are fetched on demand.
struct Safetensors {
  TensorSources tensors;
  std::map<std::string, std::string> metadata;
};

/// Throws InputError, naming the file and the cause, unless the header is sound, its tensors cover the rest of the file
/// exactly, and the checksum, if there is one, is right. Checking that reads the file once, through a small buffer.
///
/// F16 and BF16 tensors appear as f32. The sources keep the file open, so another may take its name meanwhile, and any
/// thread may use them.
Safetensors open_safetensors(const std::filesystem::path& file);

/// Writes an io::OutputFile with a checksum, a piece at a time; the same content gives the same bytes. Each piece is
/// fetched once, or twice if `file` is a pipe. If a source throws, an earlier file stays whole.
void write_safetensors(const std::filesystem::path& file, const Safetensors& content);

/// Throws InputError, naming `file`, unless all of its `tensors` fit in memory at once.
void require_room_for(const std::filesystem::path& file, const TensorSources& tensors);

}  // namespace yoke::detail
