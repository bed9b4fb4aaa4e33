#include "yoke/runtime/trace/trace_file.hpp"

#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "yoke/runtime/error.hpp"
#include "yoke/runtime/support/printable.hpp"
#include "yoke/runtime/support/strict_json.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

constexpr std::size_t buffer_bytes = 64 << 10;
constexpr std::string_view beginning = R"({"displayTimeUnit":"ns","traceEvents":[)", ending = "\n]}\n";

/// A trace starts before a program has read its inputs, so it must not replace any file that might be one.
int open_trace(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored) && !std::filesystem::is_empty(path, ignored)) {
    std::string head(beginning.size(), '\0');
    std::ifstream(path, std::ios::binary).read(head.data(), std::ssize(head));
    if (head != beginning)
      throw InputError(fmt::format("YOKE_TRACE would replace {}, which is not an earlier trace", path));
  }
  return ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, 0666);
}

}  // namespace

TraceFile::TraceFile(std::string path) : path_(std::move(path)), descriptor_(open_trace(path_)) {
  if (descriptor_ < 0 || !write(std::string(beginning).append(ending))) {
    const std::string cause = errno == ESPIPE || errno == ENXIO ? "it must be a file" : std::strerror(errno);
    if (descriptor_ >= 0) close(descriptor_);
    throw Error(fmt::format("cannot write the trace {} (YOKE_TRACE): {}", path_, cause));
  }
  written_ = beginning.size();
}

TraceFile::~TraceFile() {
  flush();
  close(descriptor_);
}

void TraceFile::describe(const std::vector<Worker>& workers, bool emulated) {
  pending_ += group_++ == 0 ? "\n" : ",\n";
  pending_ += fmt::format(R"({{"ph":"M","name":"process_name","pid":{},"args":{{"name":"yoke{}"}}}})", group_,
                          emulated ? " (emulated)" : "");
  link_rows_.clear();
  worker_names_.clear();
  node_names_ = {{0, "host"}};
  row_ends_.assign(workers.size(), origin_);
  for (int row = 0; row < std::ssize(workers); ++row) {
    const Worker& worker = workers[row];
    worker_names_.push_back(worker.name);
    name_row(row, emulated ? fmt::format("{} (emulated, slowed {}x)", worker.name, worker.slowdown) : worker.name);
    if (emulated || worker.device == Device::cuda) node_names_[worker.memory_node] = worker.name;
  }
}

void TraceFile::add(const TaskEvent& event, std::span<const Call> calls) {
  if (event.bytes > 0) {
    add_slice(event.worker, "wait", "wait for data", event.taken, event.start,
              fmt::format(R"("bytes":{},"task":{})", event.bytes, dump(event.name)));
  }
  std::string contents;
  for (const Call& call : calls)
    contents += fmt::format("{}{} {}", contents.empty() ? "" : ", ", call.label, call.bodies->name);
  std::string predicted;
  for (const auto& [worker, time] : event.predicted) {
    predicted += fmt::format(R"({}"{}":{})", predicted.empty() ? "" : ",", worker_names_[worker],
                             std::isfinite(time) ? fmt::format("{:.4g}", time) : "null");
  }
  add_slice(event.worker, "task", event.name, event.start, event.end,
            fmt::format(R"("bytes":{},"steps":{},"calls":{},"shard":{},"program":{},"position":{},"awaits":[{}],)"
                        R"("predicted_us":{{{}}})",
                        event.bytes, event.steps, dump(contents), event.shard, event.program, event.position,
                        fmt::join(event.awaited, ","), predicted));
}

void TraceFile::add(const TransferEvent& event) {
  const auto [link, is_new] = link_rows_.try_emplace({event.from, event.to}, row_ends_.size());
  if (is_new) {
    const auto name = [&](unsigned node) {
      return node_names_.try_emplace(node, fmt::format("memory {}", node)).first->second;
    };
    row_ends_.push_back(origin_);
    name_row(link->second, name(event.from) + " to " + name(event.to));
  }
  // Copies that are started together queue on their link.
  const double delay = event.end_is_predicted ? std::max(row_ends_[link->second] - event.start, 0.0) : 0;
  add_slice(
      link->second, "transfer", format_bytes(event.bytes), event.start + delay, event.end + delay,
      fmt::format(R"("bytes":{},"duration":"{}")", event.bytes, event.end_is_predicted ? "predicted" : "measured"));
}

void TraceFile::name_row(int row, std::string_view name) {
  pending_ += ",\n" + fmt::format(R"({{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":{}}}}})", group_,
                                  row + 1000 * group_, dump(name));
}

void TraceFile::add_slice(int row, std::string_view category, std::string_view name, double start, double end,
                          std::string_view arguments) {
  // Perfetto drops slices that overlap, even by a rounding error.
  constexpr double gap = 0.003;
  start = std::max(start, row_ends_[row] + gap);
  row_ends_[row] = end = std::max(start, end);
  pending_ += ",\n";
  pending_ +=
      fmt::format(R"({{"ph":"X","cat":"{}","name":{},"pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},"args":{{{}}}}})",
                  category, dump(name), group_, row + 1000 * group_, start - origin_, end - start, arguments);
  if (pending_.size() > buffer_bytes) flush();
}

void TraceFile::flush() {
  const auto bytes = static_cast<long>(pending_.size());
  if (!failed_ && write(pending_.append(ending))) {
    written_ += bytes;
  } else if (!failed_) {
    failed_ = true;
    warn(fmt::format("the trace {} ends early: {}", path_, std::strerror(errno)));
    if (ftruncate(descriptor_, written_) == 0) write(ending);
  }
  pending_.clear();
}

bool TraceFile::write(std::string_view text) const {
  for (long offset = written_; !text.empty();) {
    const ssize_t count = pwrite(descriptor_, text.data(), text.size(), offset);
    if (count <= 0) return false;
    text.remove_prefix(count);
    offset += count;
  }
  return true;
}

}  // namespace yoke::detail
