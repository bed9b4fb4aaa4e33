#pragma once

#include <string>
#include <vector>

#include <sys/types.h>

#include "support/files.hpp"
#include "support/runtimes.hpp"

namespace yoke::test {

struct Outcome {
  int status;  ///< the exit status, or minus the signal that ended it
  std::string out, err;
};

/// A running program. A name without a slash is looked for beside the test program, and then on the PATH.
class Process {
 public:
  explicit Process(std::vector<std::string> command, const Variables& variables = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void signal(int number) const;
  /// What it has written to stdout so far.
  std::string out() const { return contents(folder_.path() / "out"); }
  /// Kills it and throws if it has not ended after five minutes.
  Outcome wait();

 private:
  TemporaryFolder folder_;
  pid_t id_ = 0;
};

inline Outcome run_program(std::vector<std::string> command, const Variables& variables = {}) {
  return Process(std::move(command), variables).wait();
}

}  // namespace yoke::test
