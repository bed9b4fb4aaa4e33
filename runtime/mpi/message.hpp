#pragma once

#include "yoke/runtime/codelet.hpp"

// A message is a call that StarPU-MPI carries out instead of a worker. It must be a task's only call, and its tensor
// must be a whole handle.
namespace yoke::detail {

/// Pairs a sending with a receiving: between two ranks, the nth messages with the same subject belong together.
struct Address {
  int peer;
  int subject;
};

/// Throws InputError if the tensor is too large for one message.
Call sending(const Tensor& tensor, Address to);
/// StarPU's MPI thread polls for as long as it expects anything, so it is not told to until `after` has been written.
Call receiving(const Tensor& tensor, Address from, const Tensor& after = {});

bool is_message(const Call& call);
/// Submits a message. `done(argument)` is called, on any thread, once its tensor is free again.
void post(const Call& message, void (*done)(void*), void* argument);

}  // namespace yoke::detail
