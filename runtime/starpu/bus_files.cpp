#include "yoke/runtime/starpu/bus_files.hpp"

#include <fstream>
#include <sstream>

#include <fmt/core.h>
#include <starpu_config.h>
#include <unistd.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/hash.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

namespace fs = std::filesystem;

constexpr const char* extensions[] = {"affinity", "bandwidth", "config", "latency", "platform.xml", "platform.v4.xml"};
constexpr char separator = '\f';

fs::path file_in(const fs::path& folder, const char* extension) {
  return folder / "bus" / fmt::format("{}.{}", BusFiles::host_name, extension);
}

std::string make_private_folder() {
  constexpr std::size_t longest_path = 150;  // StarPU keeps paths in 256 bytes
  for (const std::string& parent :
       {std::string("/dev/shm"), environment("TMPDIR").value_or("/tmp"), std::string("/tmp")}) {
    std::string folder = parent + "/yoke-XXXXXX";
    if (folder.size() < longest_path && mkdtemp(folder.data())) return folder;
  }
  throw Error("StarPU needs a temporary folder, but /dev/shm and /tmp cannot be written; set TMPDIR to one that can");
}

}  // namespace

BusFiles::BusFiles(Cache cache, std::uint64_t hardware)
    : cache_(std::move(cache)),
      // The files' format follows StarPU's build limits.
      entry_(fmt::format("bus-{:016x}", hash_of(hardware, sysconf(_SC_NPROCESSORS_ONLN), STARPU_RELEASE_VERSION,
                                                STARPU_MAXNODES, STARPU_MAXCUDADEVS))),
      stored_(cache_.read(entry_).value_or("")),
      folder_(make_private_folder()) {
  const std::vector<std::string> texts = split(stored_, separator);
  if (texts.size() != std::size(extensions)) return;
  std::error_code error;
  fs::create_directory(fs::path(folder_) / "bus", error);
  bool whole = !error;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    whole = whole && std::ofstream(file_in(folder_, extensions[i])) << texts[i] << std::flush;
  }
  if (!whole) fs::remove_all(fs::path(folder_) / "bus", error);
}

BusFiles::~BusFiles() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

bool BusFiles::keep() const {
  std::vector<std::string> texts;
  for (const char* extension : extensions) {
    std::ostringstream text;
    if (!(text << std::ifstream(file_in(folder_, extension)).rdbuf())) return false;
    texts.push_back(text.str());
  }
  const std::string packed = join(texts, {&separator, 1});
  if (packed != stored_) cache_.write(entry_, packed);
  return packed != stored_;
}

}  // namespace yoke::detail
