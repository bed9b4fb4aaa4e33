#include "yoke/runtime/placement.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/runtime/support/printable.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke {
namespace {

/// The rows of one task on one device. Real cores are interchangeable, so they share a line.
struct Line {
  Placement::Row row;
  int workers = 1;
};

std::vector<Line> lines_of(const Placement& placement) {
  std::vector<Line> lines;
  for (const Placement::Row& row : placement.rows) {
    Line* last = lines.empty() ? nullptr : &lines.back();
    if (last && !placement.emulated && last->row.task == row.task && last->row.calls == row.calls &&
        last->row.device == Device::cpu && row.device == Device::cpu) {
      last->row.worker = fmt::format("cpu x{}", ++last->workers);
      last->row.tasks += row.tasks;
      last->row.seconds += row.seconds;
      last->row.bytes_moved += row.bytes_moved;
    } else {
      lines.push_back({row});
    }
  }
  return lines;
}

std::string title_of(const Placement::Row& row) {
  return detail::printable(row.calls.size() == 1 && row.calls[0].starts_with(row.task) ? row.calls[0] : row.task);
}

}  // namespace

Index Placement::tasks_on(Device device) const {
  Index tasks = 0;
  for (const Row& row : rows) tasks += row.device == device ? row.tasks : 0;
  return tasks;
}

Index Placement::tasks_on(std::string_view prefix) const {
  Index tasks = 0;
  for (const Row& row : rows) tasks += row.worker.starts_with(prefix) ? row.tasks : 0;
  return tasks;
}

std::string to_string(const Placement& placement) {
  const std::vector<Line> lines = lines_of(placement);
  std::size_t width = 4;
  for (const Line& line : lines) width = std::max(width, title_of(line.row).size());

  std::string table = fmt::format("{:<{}}  {:<8} {:>9} {:>11} {:>11} {:>10}{}\n", "task", width, "device", "tasks",
                                  "total ms", "us per task", "moved", placement.emulated ? "  (emulated)" : "");
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const Placement::Row& row = lines[i].row;
    table +=
        fmt::format("{:<{}}  {:<8} {:>9} {:>11.2f} {:>11.1f} {:>10}\n", title_of(row), width, row.worker, row.tasks,
                    row.seconds * 1e3, row.seconds * 1e6 / row.tasks, detail::format_bytes(row.bytes_moved));
    const bool last_of_task = i + 1 == lines.size() || lines[i + 1].row.calls != row.calls;
    if (!last_of_task || title_of(row) != detail::printable(row.task)) continue;
    for (const std::string& call : row.calls)
      table += call == row.task ? "" : fmt::format("    {}\n", detail::printable(call));
  }
  return table;
}

}  // namespace yoke
