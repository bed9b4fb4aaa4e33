#include "yoke/experiments/sweep/child_process.hpp"

#include <csignal>
#include <cstring>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "yoke/runtime/error.hpp"

namespace yoke::detail {
namespace {

std::vector<char*> null_terminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

bool redirect(int stream, const char* file, int mode) {
  const int opened = open(file, mode, 0666);
  return opened == stream || (opened >= 0 && dup2(opened, stream) >= 0 && close(opened) == 0);
}

}  // namespace

std::map<std::string, std::string> all_variables() {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry; ++entry) {
    if (const char* equals = std::strchr(*entry, '=')) variables[std::string(*entry, equals - *entry)] = equals + 1;
  }
  return variables;
}

ChildProcess::ChildProcess(Options options) {
  std::vector<std::string> assignments;
  assignments.reserve(options.environment.size());
  for (const auto& [name, value] : options.environment) assignments.push_back(fmt::format("{}={}", name, value));
  const std::vector<char*> arguments = null_terminated(options.command), variables = null_terminated(assignments);
  const std::string complaint = "cannot start " + options.command[0];
  const pid_t parent = getpid();

  std::signal(SIGCHLD, SIG_DFL);  // if it was inherited as ignored, no child could be waited for
  id_ = fork();                   // posix_spawn cannot ask for a signal at the parent's death
  if (id_ < 0) throw Error(fmt::format("{}: {}", complaint, std::strerror(errno)));
  if (id_ > 0) {
    setpgid(id_, id_);  // on both sides, since either may run first
    return;
  }
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::signal(SIGPIPE, SIG_DFL);
  constexpr int writing = O_WRONLY | O_CREAT | O_TRUNC;
  if (getppid() == parent && redirect(STDIN_FILENO, "/dev/null", O_RDONLY) &&
      redirect(STDOUT_FILENO, options.out.c_str(), writing) && redirect(STDERR_FILENO, options.err.c_str(), writing) &&
      chdir(options.folder.c_str()) == 0) {
    execve(arguments[0], arguments.data(), variables.data());
  }
  [[maybe_unused]] const auto written = write(STDERR_FILENO, complaint.data(), complaint.size());
  _exit(127);
}

ChildProcess::~ChildProcess() {
  kill(-id_, SIGKILL);
  while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) continue;
}

std::optional<int> ChildProcess::status() const {
  // It is not reaped yet, so that its group's id cannot pass to a stranger before the destructor uses it.
  siginfo_t info{};
  if (waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid == 0) return std::nullopt;
  return info.si_code == CLD_EXITED ? info.si_status : -info.si_status;
}

}  // namespace yoke::detail
