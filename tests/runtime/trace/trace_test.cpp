#include "yoke/runtime/trace/trace.hpp"

#include <set>

#include <nlohmann/json.hpp>
#include <unistd.h>

#include "runtime/codelets.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/runtimes.hpp"
#include "yoke/runtime/execution.hpp"

namespace yoke::test {
namespace {

using detail::Trace;
using nlohmann::json;
using testing::IsSupersetOf;

constexpr Index values = 1000;

/// Adds to a tensor on each named worker in turn.
void pass_around(const Runtime& runtime, const std::vector<std::pair<std::string, int>>& stops) {
  const Tensor x(runtime, DType::f64, {values}), y(runtime, DType::f64, {values});
  std::vector<detail::Run> runs;
  runs.reserve(stops.size());
  for (const auto& [name, worker] : stops) runs.push_back({name, {detail::make_call<AddScaled>(x, 1.0, y)}, {worker}});
  detail::Execution execution(runtime.engine(), Devices::all);
  execution.submit(execution.compile(runs));
  execution.wait();
}

std::vector<json> events_in(const std::filesystem::path& file, const std::string& key, const std::string& value) {
  const json trace = json::parse(contents(file));
  std::vector<json> found;
  for (const json& event : trace.at("traceEvents")) {
    if (event.value(key, "") == value) found.push_back(event);
  }
  return found;
}

TEST(Trace, ShowsTasksWaitsAndTransfersOnNamedRows) {
  const TemporaryFolder folder;
  const std::string odd_name = "\"a\\b\"\n</script>";
  Index moved = 0;
  {
    const Environment environment({{"YOKE_TRACE", folder.path() / "%p.json"}, {"YOKE_EMULATE", "1,2"}});
    const Runtime runtime;
    pass_around(runtime, {{"0.forward", 0}, {odd_name, 1}, {"bad \xff", 0}});
    moved = runtime.counters().bytes_moved;
  }
  const auto file = folder.path() / (std::to_string(getpid()) + ".json");

  std::map<int, std::string> rows;
  for (const json& row : events_in(file, "name", "thread_name")) rows[row["tid"]] = row["args"]["name"];
  const auto tasks = events_in(file, "cat", "task");
  std::map<std::string, std::string> row_of;
  for (const json& task : tasks) row_of[task["name"]] = rows.at(task["tid"]);
  EXPECT_EQ(row_of, (std::map<std::string, std::string>{{"0.forward", "cpu0 (emulated, slowed 1x)"},
                                                        {odd_name, "cpu1 (emulated, slowed 2x)"},
                                                        {"bad \uFFFD", "cpu0 (emulated, slowed 1x)"}}));

  std::set<std::string> links;
  Index copied = 0, awaited = 0;
  for (const json& copy : events_in(file, "cat", "transfer")) {
    links.insert(rows.at(copy["tid"]));
    copied += copy["args"]["bytes"].get<Index>();
  }
  for (const json& wait : events_in(file, "cat", "wait")) awaited += wait["args"]["bytes"].get<Index>();
  EXPECT_THAT(links, IsSupersetOf({"cpu0 to cpu1", "cpu1 to cpu0"}));
  EXPECT_EQ(moved, 3 * values * sizeof(double));
  EXPECT_EQ(copied, moved);
  EXPECT_EQ(awaited, moved);
}

TEST(Trace, IsWrittenAsItGrowsAndCoversEveryStart) {
  const TemporaryFolder folder;
  const auto file = folder.path() / "trace.json";
  const Environment environment(Variables{{"YOKE_TRACE", file}});
  {
    const Runtime runtime(Devices::cpu);
    const Tensor count(runtime, DType::f64, {1});
    for (int task = 0; task < 2000; ++task) runtime.submit<SlowCount>(count, 0);
    runtime.wait();
    EXPECT_GT(events_in(file, "cat", "task").size(), 1500) << "the rest may still be in the buffer";
  }
  {
    const Runtime runtime(Devices::cpu);
    runtime.submit<SlowCount>(Tensor(runtime, DType::f64, {1}), 0);
  }
  EXPECT_EQ(events_in(file, "cat", "task").size(), 2001);
}

TEST(Trace, ReportsAnUnwritableFileAtTheStart) {
  const TemporaryFolder folder;
  const Environment environment(Variables{{"YOKE_TRACE", folder.path() / "missing/trace.json"}});
  EXPECT_THAT([] { Runtime(); }, throws<Error>("YOKE_TRACE", "missing/trace.json", "No such file"));
}

TEST(Trace, RecordsInMemoryOnlyWhenAsked) {
  const Environment environment(Variables{{"YOKE_EMULATE", "1,1"}});
  const Runtime runtime;
  EXPECT_FALSE(Trace::active());
  {
    Trace::Recording recording(runtime);
    pass_around(runtime, {{"first", 0}, {"second", 1}});
    const detail::Timeline timeline = recording.take();
    ASSERT_EQ(timeline.tasks.size(), 2);
    for (const detail::TaskEvent& task : timeline.tasks) {
      EXPECT_EQ(task.worker, task.name == "first" ? 0 : 1);
      EXPECT_TRUE(
          std::ranges::is_sorted(std::vector{1.0, task.ready, task.taken, task.start, task.end, task.released}));
    }
    EXPECT_EQ(timeline.transfers.size(), 2);
    EXPECT_TRUE(recording.take().tasks.empty());
  }
  EXPECT_FALSE(Trace::active());
}

}  // namespace
}  // namespace yoke::test
