#pragma once

#include <set>

#include <nlohmann/json.hpp>

#include "yoke/layers/architecture.hpp"

namespace yoke::test {

using Json = nlohmann::json;

/// The network and the loss of a graph as tests/fixtures/random_graphs/reference.py describes it. `graph` must outlive
/// it.
Architecture architecture_of(const Json& graph);

/// The operations that such a graph may name.
std::set<std::string> described_operations();

/// The numbers that stand for `name` in a graph: uniform in [-1, 1), or with `classes` whole numbers below that.
Array data_of(const Json& graph, const std::string& name, const Shape& shape, int classes = 0);

Shape shape_of(const Json& extents);

/// Two numbers that depend on every element and its position.
std::vector<double> projections(const Array& array);

}  // namespace yoke::test
