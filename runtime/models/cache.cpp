#include "yoke/runtime/models/cache.hpp"

#include <fstream>
#include <random>
#include <sstream>

#include <fmt/core.h>

#include "yoke/runtime/support/hash.hpp"

namespace yoke::detail {
namespace {

namespace fs = std::filesystem;

std::string checksum_line(const std::string& text) { return fmt::format("yoke {:016x}", hash_of(text)); }

/// Every build has its own files, so those that no run has written for a month are removed.
void remove_stale_files(const fs::path& folder) {
  const auto oldest = fs::file_time_type::clock::now() - std::chrono::days(30);
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; !error && file != end; file.increment(error)) {
    const bool is_ours = file->path().filename().string().starts_with("yoke-") && file->path().extension() == ".cache";
    if (is_ours && file->last_write_time(error) < oldest && !error) fs::remove(*file, error);
  }
}

}  // namespace

std::optional<std::string> Cache::read(const std::string& name) const {
  if (folder_.empty()) return std::nullopt;
  std::ifstream file(folder_ / fmt::format("yoke-{}.cache", name), std::ios::binary);
  std::string checksum;
  std::ostringstream text;
  if (!std::getline(file, checksum) || !(text << file.rdbuf())) return std::nullopt;
  return checksum == checksum_line(text.str()) ? std::optional(text.str()) : std::nullopt;
}

void Cache::write(const std::string& name, const std::string& text) const {
  if (folder_.empty()) return;
  std::error_code ignored;
  fs::create_directories(folder_, ignored);
  const fs::path draft = folder_ / fmt::format("yoke-draft-{:08x}.cache", std::random_device()());
  std::ofstream file(draft, std::ios::binary);
  file << checksum_line(text) << '\n' << text;
  file.close();
  if (file) fs::rename(draft, folder_ / fmt::format("yoke-{}.cache", name), ignored);
  fs::remove(draft, ignored);
  remove_stale_files(folder_);
}

}  // namespace yoke::detail
