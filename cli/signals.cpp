#include "signals.hpp"

#include <atomic>
#include <csignal>
#include <ctime>

#include <unistd.h>

namespace yoke::cli {
namespace {

std::atomic<bool> deferred = false;
std::atomic<int> status = 0;
std::atomic<long> noted_at = 0;

long milliseconds() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
}

void on_signal(int number) {
  // `timeout` and batch systems send one request twice, to the process and to its group.
  long first = 0;
  const bool is_first = noted_at.compare_exchange_strong(first, milliseconds());
  if (!deferred || (!is_first && milliseconds() - first >= 1000)) _exit(128 + number);
  if (is_first) status = 128 + number;
}

}  // namespace

void handle_signals() {
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  std::signal(SIGXFSZ, SIG_IGN);  // a file that outgrows its limit is then a failed write, like one on a full disk
}

void defer_signals(bool defer) {
  // Ctrl-C also ends the `tee` that a run is piped to, which must not end the run before it has saved.
  if (deferred.exchange(defer) != defer) std::signal(SIGPIPE, defer ? SIG_IGN : SIG_DFL);
}

bool release_signals() {
  if (status == 0) defer_signals(false);
  return status == 0;
}

int signal_status() { return status; }

}  // namespace yoke::cli
