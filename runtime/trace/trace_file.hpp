#pragma once

#include <map>
#include <span>

#include "yoke/runtime/support/stopwatch.hpp"
#include "yoke/runtime/trace/trace.hpp"

namespace yoke::detail {

/// Writes events in Chrome's trace format through a small buffer. Every write ends the JSON and the next one replaces
/// that ending, so a run that is killed leaves a file that opens.
class TraceFile {
 public:
  /// Throws Error if the file cannot be written. A later failure is a warning, and ends the trace but not the run.
  explicit TraceFile(std::string path);
  TraceFile(const TraceFile&) = delete;
  TraceFile& operator=(const TraceFile&) = delete;
  ~TraceFile();

  const std::string& path() const { return path_; }
  void describe(const std::vector<Worker>& workers, bool emulated);
  void add(const TaskEvent& event, std::span<const Call> calls);
  void add(const TransferEvent& event);
  void flush();

 private:
  void name_row(int row, std::string_view name);
  void add_slice(int row, std::string_view category, std::string_view name, double start, double end,
                 std::string_view arguments);
  bool write(std::string_view text) const;

  std::string path_, pending_;
  int descriptor_;
  long written_ = 0;  // up to the ending
  bool failed_ = false;
  double origin_ = now();
  int group_ = 0;
  std::map<std::pair<unsigned, unsigned>, int> link_rows_;
  std::map<unsigned, std::string> node_names_;
  std::vector<std::string> worker_names_;
  std::vector<double> row_ends_;
};

}  // namespace yoke::detail
