#pragma once

#include <filesystem>
#include <string>

namespace yoke::detail {

/// A command's hold on a file that it will write, taken before it reads anything. While the claim lasts, this process
/// refuses to read what the file held, by whatever name or link, and no other command can claim it.
class OutputClaim {
 public:
  /// `option` names the output in messages, such as "--out". Throws InputError if the file is claimed already.
  OutputClaim(const std::filesystem::path& file, std::string option);
  OutputClaim(const OutputClaim&) = delete;
  OutputClaim& operator=(const OutputClaim&) = delete;
  ~OutputClaim();

 private:
  void lock(const std::filesystem::path& file, const std::string& option);

  std::filesystem::path target_, lock_file_;
  int lock_ = -1;
};

/// Throws InputError if a claimed output would replace `input`. Whatever opens a user's file calls this first.
void require_not_an_output(const std::filesystem::path& input);

/// Lets a run read a claimed output, in order to go on from it.
void allow_reading(const std::filesystem::path& output);

/// Where writing to `file` puts the bytes: the end of its links, which need not exist.
std::filesystem::path target_of(const std::filesystem::path& file);

}  // namespace yoke::detail
