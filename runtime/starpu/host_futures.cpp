#include "yoke/runtime/starpu/host_futures.hpp"

#include <algorithm>
#include <utility>

#include <starpu.h>

#include "yoke/runtime/starpu/storage.hpp"

namespace yoke::detail {
namespace {

/// Calls `use(handle)` on whichever thread acquires the handle. `use` must not own the tensor, since a worker cannot
/// unregister it.
template <class Use>
auto acquire_later(const Tensor& tensor, int node, starpu_data_access_mode mode, Use use) {
  using Result = decltype(use(nullptr));
  struct Request {
    starpu_data_handle_t handle;
    int node;
    std::packaged_task<Result(starpu_data_handle_t)> use;
  };
  auto* request = new Request{tensor.storage()->handle_for(true), node, decltype(Request::use)(std::move(use))};
  std::future<Result> result = request->use.get_future();
  const auto serve = [](void* argument) {
    const std::unique_ptr<Request> served(static_cast<Request*>(argument));
    served->use(served->handle);
    starpu_data_release_on_node(served->handle, served->node);
  };
  starpu_data_acquire_on_node_cb(request->handle, node, mode, serve, request);
  return result;
}

std::future<Array> copy_later(const Tensor& tensor, bool clears) {
  const auto copy = [values = Array(tensor.dtype(), tensor.shape()), offset = tensor.offset(),
                     clears](starpu_data_handle_t handle) {
    const std::span memory(Storage::pointer_in(starpu_data_get_interface_on_node(handle, STARPU_MAIN_RAM)) + offset,
                           values.bytes().size());
    std::ranges::copy(memory, values.bytes().begin());
    if (clears) std::ranges::fill(memory, std::byte{});
    return values;
  };
  return acquire_later(tensor, STARPU_MAIN_RAM, clears ? STARPU_RW : STARPU_R, copy);
}

}  // namespace

std::future<void> when_written(const Tensor& tensor) {
  return acquire_later(tensor, STARPU_ACQUIRE_NO_NODE, STARPU_R, [](starpu_data_handle_t) {});
}

std::future<Array> read_later(const Tensor& tensor) { return copy_later(tensor, false); }

std::future<Array> take_later(const Tensor& tensor) { return copy_later(tensor, true); }

}  // namespace yoke::detail
