#pragma once

#include <map>

#include "yoke/runtime/execution.hpp"
#include "yoke/runtime/trace/trace.hpp"

namespace yoke::detail {

/// The tasks of one step, in the order of submission.
struct TaskGraph {
  struct Node {
    std::string name;
    std::size_t calls = 0;
    int worker = 0;           ///< that ran it most often
    double share = 0;         ///< of its runs that were there
    double microseconds = 0;  ///< there, for one step
    /// The earlier tasks that it waits for, with the bytes that it reads from each. Without any, it only overwrites
    /// something that the other uses.
    std::map<std::size_t, std::size_t> awaited;
  };

  TaskGraph() = default;
  /// `timeline` holds steps of `program`.
  TaskGraph(const Program& program, const Timeline& timeline);

  std::vector<std::string> workers;
  std::vector<Node> nodes;
};

/// In Graphviz's language, with a colour for each worker.
std::string to_dot(const TaskGraph& graph, const std::string& title);

}  // namespace yoke::detail
