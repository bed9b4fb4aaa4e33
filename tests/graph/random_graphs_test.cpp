// The graphs that tests/fixtures/make_random_graphs.py drew, under every arrangement of devices, against PyTorch.

#include "graph/described_graph.hpp"
#include "support/arrangements.hpp"
#include "support/files.hpp"
#include "support/values.hpp"
#include "yoke/training/stepper.hpp"

namespace yoke::test {
namespace {

constexpr double tolerance = 1e-9;
constexpr Index samples = 5;

const Json& graphs() {
  static const Json all = Json::parse(contents(source_path("tests/fixtures/random_graphs/expected.json")));
  return all;
}

Batch batch_of(const Json& graph) {
  const auto array = [&](const std::string& name, const Json& spec) {
    return data_of(graph, name, shape_of(spec["shape"]).batched(samples), spec["classes"]);
  };
  Batch batch;
  for (const Json& input : graph["inputs"])
    batch.inputs.push_back(array("x" + std::to_string(batch.inputs.size()), input));
  if (graph.contains("target")) batch.targets = array("target", graph["target"]);
  return batch;
}

StateDict weights_of(const Json& graph, const Model& model) {
  StateDict weights = model.state_dict();
  for (auto& [name, array] : weights) {
    if (!is_floating(array.dtype())) continue;
    const Shape shape = array.shape();
    const double scale = shape.rank() > 1 ? 2 / std::sqrt(shape.sample().size()) : 1;
    array = data_of(graph, name, shape);
    for (double& value : array.as<double>()) value = name.ends_with("running_var") ? 1 + value / 2 : scale * value;
  }
  return weights;
}

StateDict difference(const StateDict& before, StateDict after) {
  for (auto& [name, array] : after) {
    Values values = values_of(before.at(name));
    std::ranges::transform(values, values_of(array), values.begin(), std::minus{});
    array = Array(array.shape(), values);
  }
  return after;
}

/// Takes the gradients from an update if `updates`, since a step of SGD at rate 1 subtracts exactly them.
void check_graph(const Runtime& runtime, const Arrangement& arrangement, const Json& graph, bool updates) {
  const Json& expected = graph["expected"];
  const Batch batch = batch_of(graph);
  Model model(runtime, architecture_of(graph), {Precision::f64});
  const StateDict weights = weights_of(graph, model);
  model.load_state_dict(weights);
  TrainOptions options{.optimizer = Optimizer::sgd, .lr = 1, .plan = arrangement.plan(samples)};
  for (const Json& name : graph["frozen"]) options.groups.push_back({.parameters = name, .frozen = true});
  Stepper step(model, options);

  const std::vector<Array> outputs = step.outputs(batch);
  ASSERT_EQ(outputs.size(), expected["outputs"].size());
  for (std::size_t i = 0; i < outputs.size(); ++i)
    EXPECT_TRUE(near(projections(outputs[i]), expected["outputs"][i], tolerance)) << "output " << i;

  const StepResult result = updates ? step(batch) : step.accumulate(batch);
  EXPECT_TRUE(near(Values{result.loss()}, Values{expected["loss"]}, tolerance)) << "the loss";
  const StateDict gradients = updates ? difference(weights, model.state_dict()) : step.gradients();
  const auto projections_of = [&](const std::string& name) {
    return gradients.contains(name) ? projections(gradients.at(name)) : Values(2);
  };
  for (const auto& [name, projected] : expected["gradients"].items())
    EXPECT_TRUE(near(projections_of(name), projected, tolerance)) << "the gradient of " << name;
  for (const Json& name : graph["frozen"]) EXPECT_EQ(projections_of(name), Values(2)) << name << " is frozen";
  for (const std::string& device : arrangement.pair)
    EXPECT_GT(step.placement().tasks_on(device), 0) << "nothing ran on " << device;
}

YOKE_TEST_IN_EACH_ARRANGEMENT(RandomGraphs);

TEST_P(RandomGraphs, AgreeWithPyTorch) {
  ASSERT_GE(graphs().size(), 200);
  for (const Json& graph : graphs()) {
    SCOPED_TRACE("the graph with seed " + graph["seed"].dump());
    EXPECT_NO_THROW(check_graph(runtime(), GetParam(), graph, graph["seed"].get<int>() % 2 == 1));
  }
}

TEST(RandomGraphFixture, UsesEveryOperation) {
  std::set<std::string> unused = described_operations();
  for (const Json& graph : graphs()) {
    for (const Json& node : graph["nodes"]) unused.erase(node[0]);
  }
  EXPECT_EQ(unused, std::set<std::string>());
}

}  // namespace
}  // namespace yoke::test
