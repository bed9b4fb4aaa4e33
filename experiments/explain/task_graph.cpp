#include "yoke/experiments/explain/task_graph.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "yoke/experiments/explain/verdict.hpp"
#include "yoke/experiments/report/svg.hpp"
#include "yoke/runtime/support/printable.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::detail {
namespace {

struct Usage {
  double steps = 0, microseconds = 0;
};

/// A label in quotes. Graphviz gives a meaning to backslashes and to HTML's entities there.
std::string label_of(const std::vector<std::string>& lines) {
  std::string label;
  for (const std::string& line : lines) {
    if (&line != lines.data()) label += "\\n";
    for (const char c : printable(line)) {
      if (c == '"' || c == '\\') label += '\\';
      label += c;
      if (c == '&') label += "amp;";
    }
  }
  return '"' + label + '"';
}

}  // namespace

TaskGraph::TaskGraph(const Program& program, const Timeline& timeline) {
  for (const Worker& worker : timeline.workers) workers.push_back(worker.name);
  std::map<std::pair<std::uint64_t, std::size_t>, std::map<int, Usage>> usage;
  for (const TaskEvent& event : timeline.tasks) {
    Usage& there = usage[{event.program, event.position}][event.worker];
    there.steps += event.steps;
    there.microseconds += event.end - event.start;
  }

  for (const auto& task : program.tasks) {
    Node node{task->run.name, task->run.calls.size()};
    double most = 0, all = 0;
    for (const auto& [worker, there] : usage[{task->program, task->position}]) {
      all += there.steps;
      if (there.steps <= most) continue;
      most = there.steps, node.worker = worker, node.microseconds = there.microseconds / there.steps;
    }
    node.share = most / std::max(all, 1.0);

    node.awaited.insert(task->awaited.begin(), task->awaited.lower_bound(task->position));
    nodes.push_back(std::move(node));
  }
}

std::string to_dot(const TaskGraph& graph, const std::string& title) {
  std::string text = fmt::format(
      "digraph step {{\n"
      "  graph [label={}, labelloc=t, fontname=Helvetica];\n"
      "  node [shape=box, style=\"filled,rounded\", fontname=Helvetica];\n"
      "  edge [fontname=Helvetica, fontsize=10];\n",
      label_of({title}));
  for (std::size_t number = 0; const auto& [name, calls, worker, share, microseconds, awaited] : graph.nodes) {
    const std::string place =
        graph.workers[worker] + (share < 1 ? fmt::format(" ({:.0f}% of steps)", 100 * share) : "");
    // The last two digits make the colour pale enough for black text.
    text += fmt::format("  t{} [label={}, color=\"{}\", fillcolor=\"{}55\"];\n", number,
                        label_of({calls > 1 ? fmt::format("{} ({} calls)", name, calls) : name,
                                  fmt::format("{} on {}", format_time(microseconds), place)}),
                        series_colour(worker), series_colour(worker));
    for (const auto& [earlier, bytes] : awaited) {
      text += fmt::format("  t{} -> t{} [{}];\n", earlier, number,
                          bytes > 0 ? "label=" + label_of({format_bytes(bytes)}) : "style=dashed, color=grey");
    }
    ++number;
  }
  return text + "}\n";
}

}  // namespace yoke::detail
