#include "yoke/training/batch_stream.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "yoke/codelets/elementwise/copy.hpp"
#include "yoke/runtime/runtime.hpp"
#include "yoke/runtime/starpu/engine.hpp"

namespace yoke::detail {
namespace {

/// A window is one batch, or as many as make a decoding task last this many microseconds, within these bytes.
constexpr double shortest_task = 2000;
constexpr Index most_window_bytes = 4 << 20;
/// A window waits for its slowest part, and meanwhile the other workers need later ones.
constexpr Index windows_ahead = 4;

std::vector<int> decoders_of(const Runtime& runtime) {
  const bool has_cores = allows(runtime.devices(), Device::cpu) && runtime.has(Device::cpu);
  std::vector<int> workers;
  for (int id = 0; id < std::ssize(runtime.workers()); ++id) {
    if (runtime.workers()[id].device == (has_cores ? Device::cpu : Device::cuda)) workers.push_back(id);
  }
  return workers;
}

Index steps_in_window(const SampleSource& source, double batch_time) {
  const auto [samples, batch] = std::pair(source.order.samples, source.order.batch);
  const Index most = std::min(most_window_bytes / source.sample_bytes(), samples) / batch;
  return std::max<Index>(std::lround(std::min(shortest_task / batch_time, static_cast<double>(most))), 1);
}

}  // namespace

Window::Window(const Runtime& runtime, SampleSource samples)
    : source(std::move(samples)),
      decoders(decoders_of(runtime)),
      batch_time(source.time_sample() * static_cast<double>(source.order.batch) / static_cast<double>(decoders.size())),
      steps(steps_in_window(source, batch_time)),
      values(runtime, source.data.features.dtype(), source.sample.batched(steps * source.order.batch)) {}

BatchStream::BatchStream(Execution& execution, const Runtime& runtime, const Window& window, const Program& step,
                         const OwnSamples& own)
    : execution_(execution), window_(window), own_(own), in_team_(step.tasks[0]->in_team), ring_(windows_ahead) {
  const Index rows = window.values.shape()[0], bytes = window.source.sample_bytes();
  const Index parts = in_team_ ? 1 : std::min(rows, std::ssize(window.decoders));
  for (Slot& slot : ring_) {
    Run copy{.name = "window", .workers = step.tasks[0]->run.workers};
    for (Index part = 0; part < parts; ++part) {
      const Index first = rows * part / parts, count = rows * (part + 1) / parts - first;
      const Tensor& decoded = slot.parts.emplace_back(runtime, DType::u8, Shape{count, bytes});
      const Tensor place(window.values.storage(), DType::u8, decoded.shape(), first * bytes);
      copy.calls.push_back(make_call<CopyBytes>(decoded, place));
    }
    slot.copy = execution.compile({std::move(copy)}, in_team_);
  }
}

void BatchStream::start(Index first, Index last) {
  first_step_ = first;
  last_step_ = last;
  next_decoded_ = next_copied_ = first / window_.steps;
}

Index BatchStream::prepare(Index step) {
  if (step / window_.steps == next_copied_) {
    const Index end = std::min(next_copied_ + windows_ahead, divide_up(last_step_, window_.steps));
    while (next_decoded_ < end) decode(next_decoded_++);
    execution_.submit_aside(ring_[next_copied_++ % windows_ahead].copy);
  }
  return next_copied_ * window_.steps - step;
}

void BatchStream::decode(Index window) {
  std::vector<Run> runs;
  Index row = window * window_.values.shape()[0];
  for (const Tensor& part : ring_[window % windows_ahead].parts) {
    const Untimed<SourceRows> rows{{&window_.source, row, first_step_, last_step_, own_}};
    runs.push_back({"decode", {make_call<DecodeSamples>(part, rows)}, window_.decoders});
    row += part.shape()[0];
  }
  Program program = execution_.compile(std::move(runs), in_team_);
  program.step_time = window_.batch_time * static_cast<double>(window_.steps);
  execution_.submit_aside(program);
}

}  // namespace yoke::detail
