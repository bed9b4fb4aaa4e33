#include "yoke/runtime/mpi/message.hpp"

#include <climits>
#include <cstring>
#include <map>
#include <mutex>
#include <tuple>

#include <fmt/core.h>
#include <starpu.h>

#include "yoke/runtime/arena.hpp"
#include "yoke/runtime/error.hpp"
#include "yoke/runtime/mpi/mpi_module.hpp"
#include "yoke/runtime/mpi/ranks.hpp"
#include "yoke/runtime/starpu/storage.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

template <class WorkerContext>
void no_body(WorkerContext& /*context*/, const Call& /*call*/, void* const* /*memory*/) {}

constexpr Bodies send{"send", no_body, no_body}, receive{"receive", no_body, no_body};

Call message(const Bodies& kind, std::vector<Operand> operands, Address address) {
  if (const std::size_t bytes = operands[0].tensor.bytes(); aligned(bytes) > INT_MAX) {
    throw InputError(fmt::format("ranks cannot exchange a layer of {}, since one MPI message holds at most {}",
                                 format_bytes(bytes), format_bytes(INT_MAX)));
  }
  Call call{&kind, std::move(operands), {}, hash_of(kind.name), std::string(kind.name)};
  call.add_value(&address, sizeof address, false);
  return call;
}

/// Messages become ready in any order, even those of different steps, so no two share a tag.
std::int64_t next_tag(bool sends, Address address) {
  constexpr int subject_bits = 20;
  static std::mutex mutex;
  static std::map<std::tuple<bool, int, int>, std::int64_t> counts;
  const std::scoped_lock lock(mutex);
  return counts[{sends, address.peer, address.subject}]++ << subject_bits | address.subject;
}

/// Makes the next use of one handle wait for the writers of another, through a task that runs nowhere.
void hold_back(starpu_data_handle_t handle, starpu_data_handle_t until_written) {
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): StarPU wants the unused modes zero
  static starpu_codelet gate{.where = STARPU_NOWHERE, .nbuffers = 2, .modes = {STARPU_W, STARPU_R}, .name = "gate"};
  starpu_task* task = starpu_task_create();
  task->cl = &gate;
  task->sched_ctx = 0;
  task->handles[0] = handle;
  task->handles[1] = until_written;
  if (starpu_task_submit(task) != 0) throw Error("StarPU refused to hold back a message");
}

}  // namespace

Call sending(const Tensor& tensor, Address to) { return message(send, {{tensor, Access::read}}, to); }

Call receiving(const Tensor& tensor, Address from, const Tensor& after) {
  return message(receive, {{tensor, Access::write}, {after, Access::read}}, from);
}

bool is_message(const Call& call) { return call.bodies == &send || call.bodies == &receive; }

void post(const Call& message, void (*done)(void*), void* argument) {
  const bool sends = message.bodies == &send;
  Address address{};
  std::memcpy(&address, message.values.data(), sizeof address);
  const MpiModule::Transfer transfer{message.operands[0].tensor.storage()->handle_for(sends), address.peer,
                                     next_tag(sends, address), done, argument};
  if (sends) return mpi().send(transfer);
  if (const Tensor& after = message.operands[1].tensor) hold_back(transfer.handle, after.storage()->handle_for(true));
  mpi().receive(transfer);
}

}  // namespace yoke::detail
