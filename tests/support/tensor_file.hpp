#pragma once

#include "yoke/training/safetensors.hpp"

namespace yoke::test {

/// All that a safetensors file holds.
struct TensorFile {
  std::map<std::string, Array> tensors;
  std::map<std::string, std::string> metadata;
};

inline TensorFile read_safetensors(const std::filesystem::path& file) {
  const detail::Safetensors content = detail::open_safetensors(file);
  return {detail::read_whole(content.tensors), content.metadata};
}

}  // namespace yoke::test
