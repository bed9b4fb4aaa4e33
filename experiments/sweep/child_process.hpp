#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <sys/types.h>

namespace yoke::detail {

/// This process's environment.
std::map<std::string, std::string> all_variables();

/// A program in a process group of its own, which a terminal's Ctrl-C does not reach. The group is killed with this
/// object, and the program also if this process dies.
class ChildProcess {
 public:
  struct Options {
    std::vector<std::string> command;  ///< begins with an absolute path
    std::map<std::string, std::string> environment;
    std::filesystem::path folder, out, err;  ///< where it starts, and the files for its stdout and stderr
  };

  explicit ChildProcess(Options options);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  /// Once it has ended: its exit status, or minus the signal that ended it.
  std::optional<int> status() const;

 private:
  pid_t id_;
};

}  // namespace yoke::detail
