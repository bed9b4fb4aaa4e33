#pragma once

#include <cstdio>
#include <memory>

#include "yoke/experiments/sweep/sweep_run.hpp"

namespace yoke::detail {

/// A sweep's output folder, which only one process may have open. What it needs in order to resume is in state/, as
/// files that are each written whole or not at all.
class SweepFolder {
 public:
  /// Throws InputError if `path` holds another sweep, or files that would be replaced, or is in use.
  SweepFolder(const std::filesystem::path& path, const Sweep& sweep);
  SweepFolder(const SweepFolder&) = delete;
  SweepFolder& operator=(const SweepFolder&) = delete;
  ~SweepFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path state() const { return path_ / "state"; }
  std::filesystem::path scratch() const { return state() / "scratch"; }
  /// The performance models, which only the warm-up runs change.
  std::filesystem::path models() const { return state() / "models"; }
  /// A new copy of `models`, which replaces the one before.
  std::filesystem::path copy_of_models() const;

  /// Gives nothing for a row that is missing or damaged.
  std::optional<RunRow> load(const std::string& name) const;
  void store(const std::string& name, const RunRow& row) const;

 private:
  std::filesystem::path path_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> lock_{nullptr, std::fclose};
};

}  // namespace yoke::detail
