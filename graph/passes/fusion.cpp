#include "yoke/graph/passes/fusion.hpp"

#include <algorithm>
#include <ranges>

#include "yoke/graph/lowering.hpp"
#include "yoke/graph/passes/differentiate.hpp"

namespace yoke::detail {

Matcher::Matcher(const Graph& graph, const Cutting& cutting, const std::vector<Value>& kept)
    : graph_(graph), cutting_(cutting), readers_(graph.value_count()), writers_(graph.value_count()) {
  for (const Node& node : graph.nodes) add(node);
  for (const Value& value : kept) {
    if (value) readers_[value.id()].push_back(nullptr);
  }
}

const Node* Matcher::only_reader(const Value& value) const {
  const std::vector<const Node*>& readers = readers_[value.id()];
  const bool is_alone = !readers.empty() && std::ranges::count(readers, readers[0]) == std::ssize(readers);
  return is_alone ? readers[0] : nullptr;
}

const Node* Matcher::only_reader_of_elements(const Value& value) const {
  std::vector<const Node*> readers = readers_[value.id()];
  std::erase_if(readers,
                [&](const Node* node) { return node && node->as<op::Backward>() && node->inputs[1].is(value); });
  return readers.size() == 1 ? readers[0] : nullptr;
}

bool Matcher::stays_within(const Value& value, const Node& first, const Node& last) const {
  return !value || std::ranges::all_of(readers_[value.id()], [&](const Node* reader) {
    return reader && reader >= &first && reader <= &last;
  });
}

const Node* Matcher::neighbour(const Node& node, int direction) const {
  for (auto at = &node - graph_.nodes.data() + direction; at >= 0 && at < std::ssize(graph_.nodes); at += direction) {
    if (graph_.nodes[at].operation) return &graph_.nodes[at];
  }
  return nullptr;
}

void Matcher::add(const Node& node) {
  for (const Value& input : node.inputs) {
    if (input) readers_[input.id()].push_back(&node);
  }
  for (const Value& output : node.outputs) {
    if (output) writers_[output.id()] = &node;
  }
}

void Matcher::remove(const Node& node) {
  for (const Value& input : node.inputs) {
    if (input) std::erase(readers_[input.id()], &node);
  }
}

void fuse(Graph& graph, const Cutting& cutting, const std::vector<Value>& kept, const std::vector<FusionRule>& rules) {
  Matcher matcher(graph, cutting, kept);
  const auto at = [&](const Node* node) -> Node& { return graph.nodes[node - graph.nodes.data()]; };
  for (const FusionRule rule : rules) {
    // From the end, so that a value whose readers have merged is found to have only one.
    for (const Node& node : std::views::reverse(graph.nodes)) {
      std::optional<Fusion> fusion = node.operation ? rule(matcher, node) : std::nullopt;
      if (!fusion) continue;
      for (const Node* part : fusion->parts) {
        matcher.remove(*part);
        at(part) = {};
      }
      matcher.add(at(fusion->comes_first ? fusion->parts.front() : fusion->parts.back()) = std::move(fusion->whole));
    }
  }
  std::erase_if(graph.nodes, [](const Node& node) { return !node.operation; });
}

EmitBackward op::InOneKernel::emit(Emitter& emitter) const {
  const std::size_t first = emitter.calls().nodes().size();
  emitter.lowering().emit(parts);
  if (emitter.calls().nodes().size() > first) emitter.calls().fuse_from(first, kernel);
  return {};
}

}  // namespace yoke::detail
