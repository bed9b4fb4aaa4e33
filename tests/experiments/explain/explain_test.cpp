#include <nlohmann/json.hpp>

#include "experiments/staged_layer.hpp"
#include "support/browser.hpp"
#include "support/errors.hpp"
#include "support/programs.hpp"
#include "yoke/experiments/explain/explanation_report.hpp"
#include "yoke/experiments/report/svg.hpp"

namespace yoke::test {
namespace {

using namespace detail;

using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

constexpr Index long_run = 1'000'000'000;

Explanation explain_on(const std::string& workers, const Architecture& architecture, const ExplainOptions& options) {
  const Environment environment(Variables{{"YOKE_EMULATE", workers}});
  return explain(architecture, options);
}

std::string cause_of(const Explanation& explanation) { return std::string(to_string(judge(explanation).cause)); }

PlanOptions backward_elsewhere() {
  return {Grain::layer, "1", [](const std::string& task) { return task == "1.backward" ? "cpu1" : "cpu0"; }};
}

/// A measurement of steps that do nothing but compute.
Measurement computing(const Arrangement& arrangement, double startup, double step) {
  return {.arrangement = arrangement,
          .startup = startup,
          .step = {step},
          .mean_step = step,
          .split = {step},
          .bound = {step},
          .mean_task = step,
          .median_task = step};
}

TEST(Explain, NamesTinyTasksAndAdvisesTheAutomaticPlan) {
  ExplainOptions options{.batch = 1, .run_steps = long_run, .plan = {Grain::layer}};
  options.measure = [](const Arrangement& arrangement, Index) {
    if (arrangement.plan.grain != Grain::layer) return computing(arrangement, 0, 100);
    return Measurement{
        .arrangement = arrangement, .step = {900}, .split = {.compute = 100, .scheduling = 800}, .mean_task = 1};
  };
  const Explanation explanation = explain_on("1", around({}), options);
  EXPECT_EQ(cause_of(explanation), "tiny tasks");
  EXPECT_THAT(judge(explanation).advice, HasSubstr("Use the automatic plan: on one core"));
}

TEST(Explain, CountsTheTasksAndBytesOfAStepAndNamesTransfers) {
  constexpr Index luggage = 1 << 20;
  Explanation explanation =
      explain_on("1,1", around({.luggage = luggage}),
                 {.batch = 1, .run_steps = long_run, .largest_batch = 1, .plan = backward_elsewhere()});
  Measurement& used = explanation.measurements.back();
  EXPECT_NEAR(used.bytes_per_step, luggage * sizeof(float), 1000);
  EXPECT_GE(used.tasks_per_step, 3 * 2);
  EXPECT_GT(used.split.transfers, 0);
  used.split = {.compute = 100, .transfers = 900};
  EXPECT_EQ(cause_of(explanation), "transfers");
  EXPECT_THAT(judge(explanation).findings[0], HasSubstr("With your settings"));
}

/// A sleep lasts at least as long as it is asked to, however busy the machine is.
TEST(Explain, ChargesOneOffWorkToTheStartUpAndBothPassesToTheStep) {
  const Explanation explanation = explain_on("1", around({{.first_call_ms = 300, .call_us = 10'000}}), {});
  const Measurement& only = explanation.measurements[0];
  EXPECT_GE(only.startup, 300'000);
  EXPECT_GE(only.bound.critical_path, 20'000);
  EXPECT_GE(only.split.compute, 20'000);
  // The parts are checked against a clock that knows nothing of them.
  EXPECT_LE(only.bound.value(), only.mean_step);
  EXPECT_LE(only.split.compute, only.mean_step);
  EXPECT_LE(only.startup + only.steps * only.mean_step, only.total);
}

TEST(Explain, NamesStartUpOnlyForAShortRun) {
  Explanation explanation{.run_steps = 2, .measurements = {computing({"one core"}, 1e6, 20'000)}};
  EXPECT_EQ(cause_of(explanation), "start-up");
  explanation.run_steps = long_run;
  EXPECT_EQ(cause_of(explanation), "compute");
}

TEST(Explain, NamesTooSmallABatchAndFindsTheOneThatWins) {
  // The CPU needs 7, 14 and 28 ms for 1, 2 and 4 samples, and the GPU always 20.
  ExplainOptions options{.run_steps = long_run};
  options.measure = [](const Arrangement& arrangement, Index batch) {
    return computing(arrangement, 0, arrangement.name == "emulated CPU" ? 7000.0 * batch : 20'000);
  };
  for (const Index batch : {1, 16}) {
    options.batch = batch;
    const Explanation explanation = explain_on("1,1.01", around({}), options);
    EXPECT_EQ(cause_of(explanation), batch == 1 ? "small batch" : "compute");
    EXPECT_EQ(explanation.winning_batch(), 4);
  }
}

TEST(Explain, RefusesWhileStarpuIsInUse) {
  const Runtime held = runtime();
  EXPECT_THAT([] { explain(around({})); }, throws<Error>("no Runtime"));
}

TEST(Explain, SplitsTimeByItsOwnTimestamps) {
  // Worker 1 waits for worker 0's result, which is then copied to it.
  const Timeline timeline{
      .workers = {{.memory_node = 0}, {.memory_node = 1}},
      .tasks = {{.worker = 0, .ready = 0, .taken = 1, .start = 2, .end = 12, .released = 13},
                {.worker = 1, .bytes = 8, .ready = 13, .taken = 20, .start = 22, .end = 42, .released = 44}},
      .transfers = {{.from = 0, .to = 1, .start = 15, .end = 21}}};
  const TimeSplit split = split_time(timeline);
  EXPECT_EQ(2 * split.compute, 10 + 20);
  EXPECT_EQ(2 * split.transfers, 22 - 15);
  EXPECT_EQ(2 * split.scheduling, 3 + 2 + 2);
  EXPECT_EQ(2 * split.waiting, 31 + 13);
}

TEST(Explain, WeighsAQuickerGpuAgainstItsStartUp) {
  Explanation explanation{Explanation::Machine::gpu,
                          32,
                          5000,
                          {computing({"CPU", {{"STARPU_NCUDA", "0"}}}, 1e5, 1000), computing({"GPU"}, 1.1e6, 900),
                           computing({"both"}, 1.1e6, 900)},
                          {{32, {{1000}, {900}}}}};
  EXPECT_EQ(cause_of(explanation), "start-up");
  EXPECT_THAT(judge(explanation).findings[0], HasSubstr("after 10000 steps"));
  EXPECT_THAT(judge(explanation).advice, HasSubstr("Use STARPU_NCUDA=0"));
  explanation.run_steps = 100'000;
  EXPECT_EQ(cause_of(explanation), "compute");
  EXPECT_THAT(judge(explanation).advice, HasSubstr("Change nothing"));
}

TEST(Explain, TellsTinyTasksFromABusyMachine) {
  Explanation explanation{
      .run_steps = long_run,
      .measurements = {
          {.step = {1000}, .split = {.compute = 500, .scheduling = 500}, .mean_task = 50, .median_task = 50}}};
  EXPECT_EQ(cause_of(explanation), "tiny tasks");
  explanation.measurements[0].split.scheduling = 8000;
  EXPECT_EQ(cause_of(explanation), "busy machine");
}

TEST(Explain, MakesAPageThatKeepsNamesAsText) {
  const Architecture architecture = around({{.call_us = 300}, 1 << 18});
  const Explanation explanation =
      explain_on("1,2", architecture, {.batch = 8, .largest_batch = 32, .plan = backward_elsewhere()});
  const TemporaryFolder folder;
  const auto page = render(folder.write("page.html", to_html(explanation, architecture, "<img src=x>.json")), 3600);
  if (!page) GTEST_SKIP() << no_browser;
  EXPECT_EQ(page->count("svg"), 3 + explanation.measurements.size() + 1);
  EXPECT_EQ(page->count("img") + page->count("b") + page->count("script"), 0);
  for (const char* text :
       {"&lt;b&gt;staged&lt;/b&gt;", "&lt;img src=x&gt;.json", "1.backward: 100% on cpu1", "cpu0 → cpu1", "emulated"})
    EXPECT_THAT(page->dom, HasSubstr(text));
}

TEST(Explain, DrawsTheTasksWithTheirWorkersAndData) {
  const auto pin = [](const std::string& task) { return task == "1.forward" ? "cpu1" : "cpu0"; };
  const Environment environment(Variables{{"YOKE_EMULATE", "1,1"}});
  const TaskGraph graph =
      measure({"pinned", {}, {Grain::layer, "1", pin}},
              {.input = {4}, .layers = {{R"(a"\&)", Dense{.units = 5}}, Dense{.units = 3}}}, Precision::f32, 2)
          .graph;
  const auto number_of = [&](const std::string& name) -> std::size_t {
    return std::ranges::find(graph.nodes, name, &TaskGraph::Node::name) - graph.nodes.begin();
  };
  const std::size_t first = number_of(R"(a"\&.forward)"), second = number_of("1.forward");
  EXPECT_EQ(graph.nodes.at(first).worker, 0);
  EXPECT_EQ(graph.nodes.at(second).worker, 1);
  EXPECT_THAT(graph.nodes[second].awaited, testing::ElementsAre(testing::Pair(first, 2 * 5 * sizeof(float))));
  // The update overwrites the weights that the forward pass reads.
  EXPECT_EQ(graph.nodes.at(number_of("1.update")).awaited.at(second), 0);

  const std::string dot = to_dot(graph, "title");
  EXPECT_THAT(dot, HasSubstr(R"(label="a\"\\&amp;.forward\n)"));
  EXPECT_THAT(dot, HasSubstr(R"(on cpu1", color=")" + std::string(series_colour(1))));
  EXPECT_THAT(dot, HasSubstr("t" + std::to_string(first) + " -> t" + std::to_string(second) + R"( [label="40 B"])"));
}

TEST(ExplainCommand, ShowsWhereOffloadedUpdatesRan) {
  const TemporaryFolder folder;
  const auto model = folder.write("m.json", R"({"input": [256], "layers": [{"type": "dense", "units": 768},
      {"type": "dense", "units": 768}, {"type": "dense", "units": 768}, {"type": "dense", "units": 768},
      {"type": "dense", "units": 10}]})");
  for (const auto& [side, share] : {std::pair{"cpu", " 0% on the GPU\n"}, {"cuda", " 100% on the GPU\n"}}) {
    const Outcome outcome =
        run_program({"yoke", "explain", model, "--dtype", "f64", "--batch", "16", "--shards", "16@cpu1"},
                    {{"YOKE_EMULATE", "1,1"}, {"STARPU_LIMIT_CUDA_MEM", "56"}, {"YOKE_UPDATES", side}});
    EXPECT_THAT(outcome.out, testing::AllOf(HasSubstr("state in the GPU"), HasSubstr(share))) << outcome.err;
  }
}

TEST(ExplainCommand, ExplainsTheCoresWithoutAGpu) {
  const TemporaryFolder folder;
  const auto html = folder.path() / "page.html", dot = folder.path() / "step.dot";
  const Outcome outcome = run_program(
      {"yoke", "explain", source_path("examples/models/basic_cnn.json"), "--json", "--html", html, "--dot", dot},
      {{"STARPU_NCUDA", "0"}, {"STARPU_NCPU", "2"}});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const json report = json::parse(outcome.out);
  EXPECT_EQ(report["measurements"][0]["setting"], "STARPU_NCPU=1");
  EXPECT_EQ(report["measurements"][1]["name"], "all cores");
  EXPECT_EQ(report["emulated"], false);
  EXPECT_THAT(outcome.err, HasSubstr("No GPU"));
  EXPECT_THAT(contents(html), HasSubstr("0.forward: 100% on cpu"));
  EXPECT_THAT(contents(html), Not(HasSubstr("emulated")));
  EXPECT_THAT(contents(dot), HasSubstr("basic_cnn.json, batch 32"));
  EXPECT_THAT(contents(dot), HasSubstr(" on cpu"));
}

}  // namespace
}  // namespace yoke::test
