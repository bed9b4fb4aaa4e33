#include <atomic>

#include <starpu.h>

#include "yoke/runtime/cuda/task_ends.cuh"

namespace yoke::detail {
namespace {

/// By memory node, from a GPU's first tail on.
std::array<std::atomic<TaskEnds*>, STARPU_MAXNODES> with_tails;

}  // namespace

TaskEnds::TaskEnds(unsigned node) : node_(node) {
  for (Event* event : {&task_end_, &tail_start_, &tail_end_, &earlier_tail_end_})
    check(cudaEventCreateWithFlags(event->out(), cudaEventDisableTiming), "cudaEventCreate");
}

TaskEnds::~TaskEnds() { with_tails[node_] = nullptr; }

void TaskEnds::end_task(cudaStream_t kernels) {
  check(cudaEventRecord(task_end_, kernels), "cudaEventRecord");
  check(cudaStreamWaitEvent(starpu_cuda_get_local_stream(), task_end_), "cudaStreamWaitEvent");
}

void TaskEnds::prepare_tail() {
  with_tails[node_] = this;
  const std::scoped_lock lock(mutex_);
  if (std::exchange(has_tail_, false)) std::swap(tail_end_, earlier_tail_end_);
}

void TaskEnds::start_tail(cudaStream_t kernels) {
  cudaStreamCaptureStatus status{};
  check(cudaStreamIsCapturing(kernels, &status), "cudaStreamIsCapturing");
  const unsigned flags = status == cudaStreamCaptureStatusNone ? cudaEventRecordDefault : cudaEventRecordExternal;
  check(cudaEventRecordWithFlags(tail_start_, kernels, flags), "cudaEventRecord");
}

void TaskEnds::end_task_before_tail(cudaStream_t kernels) {
  const std::scoped_lock lock(mutex_);
  check(cudaEventRecord(tail_end_, kernels), "cudaEventRecord");
  check(cudaStreamWaitEvent(starpu_cuda_get_local_stream(), tail_start_), "cudaStreamWaitEvent");
  has_tail_ = true;
}

void TaskEnds::await_tails(unsigned node, cudaStream_t transfers) {
  TaskEnds* const self = with_tails[node];
  if (!self) return;
  const std::scoped_lock lock(self->mutex_);
  const bool has_begun = self->has_tail_ && cudaEventQuery(self->tail_start_) == cudaSuccess;
  const Event& end = has_begun ? self->tail_end_ : self->earlier_tail_end_;
  const cudaError_t status = transfers ? cudaStreamWaitEvent(transfers, end) : cudaEventSynchronize(end);
  if (status != cudaSuccess) STARPU_CUDA_REPORT_ERROR(status);  // no exception can pass through StarPU
}

}  // namespace yoke::detail
