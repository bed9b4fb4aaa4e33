#include "yoke/experiments/explain/trace_reader.hpp"

#include <map>

#include "support/errors.hpp"
#include "support/programs.hpp"

namespace yoke::detail {
namespace {

TEST(TraceReader, FindsThreeWholeStepsBeforeTheEvaluation) {
  const test::TemporaryFolder folder;
  const auto model = folder.write("m.json", R"({"input": [6], "layers": [{"type": "dense", "units": 3}]})");
  const auto trace = folder.path() / "trace.json";
  const test::Outcome outcome =
      test::run_program({"yoke", "train", model, "--data", "synthetic:100", "--validation", "0.3", "--batch", "8",
                         "--epochs", "1", "--grain", "layer", "--shards", "2"},
                        {{"YOKE_TRACE", trace}, {"STARPU_NCPU", "1"}, {"STARPU_NCUDA", "0"}});
  ASSERT_EQ(outcome.status, 0) << outcome.err;

  const auto [timeline, placement] = read_last_steps(trace);
  ASSERT_EQ(timeline.workers.size(), 1);
  EXPECT_EQ(timeline.workers[0].name, "cpu0");
  std::map<std::string, int> counts;
  for (const TaskEvent& task : timeline.tasks) ++counts[task.name];
  EXPECT_EQ(counts["0.forward"], 3 * 2);
  EXPECT_EQ(counts["0.update"], 3);
  EXPECT_EQ(placement.tasks_on("cpu0"), timeline.tasks.size());

  const auto first = [&](const std::string& name, int shard) {
    return *std::ranges::find_if(timeline.tasks,
                                 [&](const TaskEvent& task) { return task.name == name && task.shard == shard; });
  };
  EXPECT_THAT(first("0.forward", 1).awaited, testing::Contains(first("0.update", -1).position));
  EXPECT_THAT(first("0.forward", 1).predicted, testing::ElementsAre(testing::Pair(0, testing::Gt(0))));
}

TEST(TraceReader, RefusesOtherFiles) {
  const test::TemporaryFolder folder;
  EXPECT_THAT([&] { read_last_steps(folder.write("a", "hello\n")); }, test::throws("no whole training step"));
  EXPECT_THAT([&] { read_last_steps(folder.write("b", R"({"ph": "X"})")); }, test::throws("damaged"));
}

}  // namespace
}  // namespace yoke::detail
