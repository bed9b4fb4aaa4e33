#include <algorithm>
#include <chrono>
#include <numeric>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <mpi.h>
#include <starpu_mpi.h>

#include "yoke/runtime/mpi/mpi_module.hpp"

namespace yoke::detail {
namespace {

/// MPI_Wait would spin, on a core that a worker needs or for as long as rank 0 takes to save.
void sleep_until_done(MPI_Request& request) {
  using namespace std::chrono_literals;
  for (auto nap = 10us;; nap = std::min(2 * nap, 500us)) {
    int is_done = 0;
    MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    if (is_done) return;
    std::this_thread::sleep_for(nap);
  }
}

/// With a datatype StarPU sends from a handle's own memory, where it would otherwise pack a copy.
void describe_as_bytes(starpu_data_handle_t handle) {
  starpu_mpi_datatype_register(
      handle,
      [](starpu_data_handle_t described, MPI_Datatype* type) {
        MPI_Type_contiguous(static_cast<int>(starpu_data_get_size(described)), MPI_BYTE, type);
        return MPI_Type_commit(type);
      },
      [](MPI_Datatype* type) { MPI_Type_free(type); });
}

class Module final : public MpiModule {
 public:
  Module() {
    MPI_Initialized(&belongs_to_program_);
    if (!belongs_to_program_) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &thread_level_);
    MPI_Query_thread(&thread_level_);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count_);
    MPI_Comm_dup(MPI_COMM_WORLD, &agreements_);
    MPI_Comm_dup(MPI_COMM_WORLD, &transfers_);
  }

  int rank_count() const override { return rank_count_; }
  bool is_thread_safe() const override { return thread_level_ == MPI_THREAD_MULTIPLE; }

  // NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it knows MPI_Wait, but not MPI_Test
  std::vector<std::string> all_gather(const std::string& text) override {
    if (has_finished()) return std::vector(rank_count_, text);
    const auto size = static_cast<int>(text.size());
    std::vector<int> sizes(rank_count_), starts(rank_count_);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, agreements_, &request);
    sleep_until_done(request);

    std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), 0);
    std::string all(starts.back() + sizes.back(), '\0');
    MPI_Iallgatherv(text.data(), size, MPI_CHAR, all.data(), sizes.data(), starts.data(), MPI_CHAR, agreements_,
                    &request);
    sleep_until_done(request);
    std::vector<std::string> texts(rank_count_);
    for (int rank = 0; rank < rank_count_; ++rank) texts[rank] = all.substr(starts[rank], sizes[rank]);
    return texts;
  }
  // NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

  void start_transfers() override {
    starpu_mpi_init_comm(nullptr, nullptr, 0, transfers_);
    is_transferring_ = true;
  }

  void stop_transfers() override {
    if (std::exchange(is_transferring_, false)) starpu_mpi_shutdown_comm(transfers_);
  }

  void send(const Transfer& transfer) override {
    describe_as_bytes(transfer.handle);
    starpu_mpi_isend_detached(transfer.handle, transfer.peer, transfer.tag, transfers_, transfer.done,
                              transfer.argument);
  }

  void receive(const Transfer& transfer) override {
    describe_as_bytes(transfer.handle);
    starpu_mpi_irecv_detached(transfer.handle, transfer.peer, transfer.tag, transfers_, transfer.done,
                              transfer.argument);
  }

  void finish() override {
    if (belongs_to_program_) return;
    stop_transfers();  // a static Runtime is still alive
    MPI_Finalize();
  }

  void abort(int status) override { MPI_Abort(MPI_COMM_WORLD, status); }

 private:
  /// A program that starts MPI itself also ends it, before Yoke takes its leave.
  static bool has_finished() {
    int finished = 0;
    MPI_Finalized(&finished);
    return finished;
  }

  int belongs_to_program_ = 0, thread_level_ = 0, rank_count_ = 0;
  MPI_Comm agreements_ = MPI_COMM_NULL, transfers_ = MPI_COMM_NULL;
  bool is_transferring_ = false;
};

}  // namespace

MpiModule* yoke_start_mpi() { return new Module; }

}  // namespace yoke::detail
