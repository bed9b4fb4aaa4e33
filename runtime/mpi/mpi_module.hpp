#pragma once

#include <cstdint>
#include <string>
#include <vector>

struct _starpu_data_state;  // NOLINT(readability-identifier-naming): what starpu_data_handle_t points to

namespace yoke::detail {

/// MPI and StarPU-MPI. They are behind a module, libyoke_mpi.so, so that only a process under a launcher loads them.
class MpiModule {
 public:
  /// A handle on its way to or from another rank.
  struct Transfer {
    _starpu_data_state* handle;
    int peer;
    std::int64_t tag;
    void (*done)(void*);  ///< called on any thread
    void* argument;
  };

  virtual int rank_count() const = 0;
  /// Whether a program's thread may call MPI while StarPU's does.
  virtual bool is_thread_safe() const = 0;
  /// Every rank's text, by rank. Sleeps while it waits for the others.
  virtual std::vector<std::string> all_gather(const std::string& text) = 0;

  /// StarPU must be running from the one to the other. Neither waits for other ranks.
  virtual void start_transfers() = 0;
  virtual void stop_transfers() = 0;
  /// Like tasks, these return at once and are ordered by their use of the handle.
  virtual void send(const Transfer& transfer) = 0;
  virtual void receive(const Transfer& transfer) = 0;

  virtual void finish() = 0;
  /// Ends every rank at once.
  virtual void abort(int status) = 0;

 protected:
  ~MpiModule() = default;
};

/// The module's one entry point. Starts MPI unless the program has.
extern "C" MpiModule* yoke_start_mpi();

}  // namespace yoke::detail
