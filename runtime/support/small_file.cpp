#include "yoke/runtime/support/small_file.hpp"

#include <cerrno>
#include <cstring>
#include <fstream>

#include <fmt/core.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/output_claim.hpp"

namespace yoke::detail {

std::string read_small_file(std::string_view what, const std::filesystem::path& file, std::size_t most_mebibytes) {
  require_not_an_output(file);
  if (std::error_code ignored; std::filesystem::is_directory(file, ignored))
    throw InputError(fmt::format("{}: it is a folder", what));
  std::ifstream in(file, std::ios::binary);
  if (!in) throw InputError(fmt::format("{}: it cannot be opened: {}", what, std::strerror(errno)));
  std::string text;
  for (char block[1 << 16]; in.read(block, sizeof block).gcount() > 0;) {
    text.append(block, in.gcount());
    if (text.size() > most_mebibytes << 20)
      throw InputError(fmt::format("{}: it is larger than {} MiB", what, most_mebibytes));
  }
  if (in.bad()) throw InputError(fmt::format("{}: it cannot be read: {}", what, std::strerror(errno)));
  return text;
}

}  // namespace yoke::detail
