#include "yoke/runtime/support/output_claim.hpp"

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/launcher.hpp"

namespace yoke::detail {
namespace {

namespace fs = std::filesystem;

/// A file as it is now. The time tells it from a later file that is given the same inode.
using Identity = std::tuple<dev_t, ino_t, time_t, long>;

Identity identity_in(const struct stat& status) {
  return {status.st_dev, status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

std::optional<Identity> identity_of(const fs::path& file) {
  struct stat status{};
  return stat(file.c_str(), &status) == 0 ? std::optional(identity_in(status)) : std::nullopt;
}

struct Claimed {
  std::string option;
  std::optional<Identity> replaced;
};

std::mutex mutex;
std::map<fs::path, Claimed> claims;      // by target
std::atomic<bool> replaces_any = false;  // which spares a folder of images a system call for each

}  // namespace

OutputClaim::OutputClaim(const fs::path& file, std::string option) {
  std::error_code ignored;
  if (fs::exists(file, ignored) && !fs::is_regular_file(file, ignored)) return;  // /dev/null loses nothing
  target_ = target_of(file);
  const std::scoped_lock guard(mutex);
  if (const auto earlier = claims.find(target_); earlier != claims.end())
    throw InputError(fmt::format("{} and {} both name {}", earlier->second.option, option, file.string()));
  if (rank() == 0) lock(file, option);
  const Claimed& claimed = claims[target_] = {std::move(option), identity_of(target_)};
  if (claimed.replaced) replaces_any = true;
}

/// The output itself cannot hold the lock, since each save replaces it. A folder that cannot be written is reported by
/// the writer, and a file system without locks goes unguarded.
void OutputClaim::lock(const fs::path& file, const std::string& option) {
  lock_file_ = target_.parent_path() / fmt::format(".{}.yoke-lock", target_.filename().string());
  while ((lock_ = open(lock_file_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666)) >= 0) {
    if (flock(lock_, LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK) return;
      close(lock_);
      throw InputError(
          fmt::format("another run is writing {}; wait for it, or name another {}", file.string(), option));
    }
    struct stat held{};
    if (fstat(lock_, &held) != 0 || identity_in(held) == identity_of(lock_file_)) return;
    close(lock_);  // its last holder has just removed it
  }
}

OutputClaim::~OutputClaim() {
  if (lock_ >= 0) {
    unlink(lock_file_.c_str());
    close(lock_);
  }
  const std::scoped_lock guard(mutex);
  claims.erase(target_);
}

void require_not_an_output(const fs::path& input) {
  const auto identity = replaces_any ? identity_of(input) : std::nullopt;
  if (!identity) return;
  const std::scoped_lock guard(mutex);
  for (const auto& [target, claimed] : claims) {
    if (claimed.replaced == identity)
      throw InputError(fmt::format("{} would replace {}, which this command reads", claimed.option, input.string()));
  }
}

void allow_reading(const fs::path& output) {
  const std::scoped_lock guard(mutex);
  if (const auto claim = claims.find(target_of(output)); claim != claims.end()) claim->second.replaced.reset();
}

fs::path target_of(const fs::path& file) {
  constexpr int most_links = 40;
  std::error_code error;
  fs::path target = fs::absolute(file, error);
  for (int links = 0; links < most_links && fs::is_symlink(target, error); ++links)
    target = target.parent_path() / fs::read_symlink(target, error);
  const fs::path folder = fs::canonical(target.parent_path(), error);
  return error ? target : folder / target.filename();
}

}  // namespace yoke::detail
