// Every policy trains to the same weights, and each of Yoke's places tasks as it promises.

#include <set>

#include <starpu.h>

#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/programs.hpp"
#include "support/values.hpp"
#include "yoke/runtime/execution.hpp"
#include "yoke/runtime/starpu/engine.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

using testing::ElementsAre;

struct Trained {
  StateDict weights;
  Placement placement;
  Plan plan;
};

Model small_model() {
  return {runtime(),
          {{1, 6, 6},
           {Conv2d{.filters = 3, .kernel = 3}, BatchNorm{}, Relu{}, Flatten{}, Dense{.units = 7}, Tanh{},
            Dense{.units = 3}}},
          {Precision::f64}};
}

Dataset small_data() { return synthetic_dataset({.samples = 64, .shape = {1, 6, 6}, .outputs = 3}); }

/// Twelve steps, of which two have a short batch.
Trained train(const PlanOptions& plan) {
  const Model model = small_model();
  const Dataset data = small_data();
  Trainer trainer(model, data,
                  {.epochs = 2, .batch = 12, .optimizer = Optimizer::sgd, .lr = 0.1, .momentum = 0.5, .plan = plan});
  trainer.run();
  return {model.state_dict(), trainer.placement(), trainer.plan()};
}

/// Call this before a test changes the environment.
const StateDict& expected_weights() {
  static const StateDict weights = train({Grain::step, "12@cpu"}).weights;
  return weights;
}

std::set<std::string> workers_of(const Placement& placement, std::string_view task) {
  std::set<std::string> workers;
  for (const Placement::Row& row : placement.rows) {
    if (row.task.ends_with(task)) workers.insert(row.worker);
  }
  return workers;
}

bool has_team() { return runtime().engine()->kinds().back().is_team; }

/// y[0] = x[0] + 1, however large the tensors are.
struct Touch {
  static constexpr auto name = "touch";
  static void cpu(CpuContext&, In<double> x, Out<double> y) { y.data[0] = x.data[0] + 1; }
};

Tensor zeros(Index count) { return {runtime(), DType::f64, {count}}; }

std::vector<std::string> usable_policies() {
  std::vector<std::string> names{"lookahead", "threshold", "fixed"};
  for (starpu_sched_policy** policy = starpu_sched_get_predefined_policies(); *policy; ++policy) {
    const std::string name = (*policy)->policy_name;
    if (detail::reason_to_refuse(name).empty()) names.push_back(name);
  }
  return names;
}

class EveryPolicy : public testing::TestWithParam<std::string> {
 protected:
  /// Also checks that pinned tasks stay where they are pinned.
  void expect_the_same_weights(Variables variables) {
    const StateDict& expected = expected_weights();
    variables.insert({{"STARPU_SCHED", GetParam()},
                      {"YOKE_THRESHOLD", "4000"},
                      {"YOKE_PLACEMENT", folder_.write("placement.json", R"({"0.forward": "cpu0"})")}});
    const Environment environment(variables);
    const std::string first = runtime().workers().front().name, last = runtime().workers().back().name;
    const auto pin = [&](const std::string& task) { return task.ends_with(".forward") ? last : first; };
    const Trained pinned = train({Grain::layer, "2", pin});
    EXPECT_TRUE(near(pinned.weights, expected, 1e-10));
    EXPECT_THAT(workers_of(pinned.placement, ".forward"), ElementsAre(last));
    EXPECT_THAT(workers_of(pinned.placement, ".backward"), ElementsAre(first));

    std::vector<std::string> settings{"1", "3", "8,4"};
    if (has_team()) settings.insert(settings.begin() + 1, "12@team");
    for (const Grain grain : {Grain::layer, Grain::step}) {
      for (const std::string& shards : settings)
        EXPECT_TRUE(near(train({grain, shards}).weights, expected, 1e-10)) << to_string(grain) << " " << shards;
    }

    const Tensor x = zeros(1), y = zeros(1);
    for (int round = 0; round < 10; ++round) {
      runtime().submit<Touch>(x, y);
      runtime().submit<Touch>(y, x);
    }
    EXPECT_THAT(x.values<double>(), ElementsAre(20));
  }

 private:
  TemporaryFolder folder_;
};

INSTANTIATE_TEST_SUITE_P(, EveryPolicy, testing::ValuesIn(usable_policies()), [](const auto& test) {
  std::string name = test.param;
  std::ranges::replace(name, '-', '_');
  return name;
});

TEST_P(EveryPolicy, GivesTheSameWeightsOnThisMachinesWorkers) { expect_the_same_weights({}); }

TEST_P(EveryPolicy, GivesTheSameWeightsOnEmulatedWorkers) { expect_the_same_weights({{"YOKE_EMULATE", "1,2"}}); }

TEST(Policies, TheCommonOnesAreUsable) {
  EXPECT_THAT(usable_policies(),
              testing::IsSupersetOf({"eager", "random", "lws", "ws", "prio", "dm", "dmda", "dmdap", "dmdar", "dmdas",
                                     "dmdasd", "heteroprio", "modular-heft", "modular-dmda"}));
}

TEST(Policies, StarpuRunsTheOneThatTheOptionsNameWhateverTheEnvironmentSays) {
  const Environment environment(Variables{{"STARPU_SCHED", "eager"}});
  for (const char* name : {"lws", "dmda"}) {
    stop_starpu();
    const Runtime on({.scheduler = name});
    EXPECT_STREQ(starpu_sched_get_sched_policy_in_ctx(0)->policy_name, name);
  }
}

TEST(Policies, OneThatCannotWorkIsRefusedWithTheReason) {
  const Environment environment(Variables{{"STARPU_SCHED", "graph_test"}});
  EXPECT_THAT([] { Runtime(); }, throws("STARPU_SCHED=graph_test cannot be used: "));
}

TEST(Policies, OneThatCannotHostATeamIsOfferedNone) {
  const Environment environment(Variables{{"STARPU_SCHED", "random"}});
  EXPECT_THAT([] { train({Grain::step, "12@team"}); }, throws("team", "random"));
}

TEST(Policies, ATeamRunsATaskThatIsPinnedToAnyOfItsWorkers) {
  const StateDict& expected = expected_weights();
  if (!has_team()) GTEST_SKIP() << "no team on this machine";
  EXPECT_TRUE(near(train({Grain::layer, "12@team", [](const auto&) { return "cpu1"; }}).weights, expected, 1e-10));
}

/// Has another process time the link between two emulated workers, since this one may have timed another machine.
void time_emulated_link() {
  ASSERT_EQ(run_program({"bench_empty_runtime"}, {{"YOKE_EMULATE", "1,1"}, {"STARPU_SCHED", "dmda"}}).status, 0);
}

constexpr Index large_count = 1 << 22;

/// "produce" is a little faster on cpu0, but its large output is needed by "consume", which only cpu1 can run.
Placement place_producer_and_consumer(const std::string& policy) {
  const Environment environment({{"YOKE_EMULATE", "1,1.01"}, {"STARPU_SCHED", policy}});
  const Tensor x = zeros(1), large = zeros(large_count);
  detail::Execution execution(runtime().engine(), Devices::all);
  const detail::Program program = execution.compile(
      {{"produce", {detail::make_call<Touch>(x, large)}}, {"consume", {detail::make_call<Touch>(large, x)}, {1}}});
  for (int step = 0; step < 10; ++step) {
    for (const auto& task : program.tasks) {  // so that a busy machine changes nothing
      task->estimates[0]->set(100);
      task->estimates[1]->set(300);
    }
    execution.submit(program);
    execution.wait();
  }
  EXPECT_THAT(x.values<double>(), ElementsAre(20));
  return execution.placement();
}

Index bytes_moved(const Placement& placement) {
  Index bytes = 0;
  for (const Placement::Row& row : placement.rows) bytes += row.bytes_moved;
  return bytes;
}

TEST(Lookahead, AvoidsTheCopiesThatDmdasGreedyChoiceCauses) {
  time_emulated_link();
  const Placement greedy = place_producer_and_consumer("dmda"), planned = place_producer_and_consumer("lookahead");
  EXPECT_THAT(workers_of(greedy, "produce"), ElementsAre("cpu0"));
  EXPECT_GE(bytes_moved(greedy), 10 * large_count * sizeof(double));
  EXPECT_THAT(workers_of(planned, "produce"), ElementsAre("cpu1"));
  EXPECT_LE(bytes_moved(planned), sizeof(double)) << "only the first value of x";
}

TEST(Threshold, SendsLargeTasksToTheFastestEmulatedWorker) {
  const auto worker_for = [](Index count) {
    const Environment environment({{"YOKE_EMULATE", "2,1"}, {"STARPU_SCHED", "threshold"}, {"YOKE_THRESHOLD", "808"}});
    const Runtime on = runtime();
    for (int round = 0; round < 10; ++round) on.submit<Touch>(zeros(count), zeros(1));
    on.wait();
    return workers_of(on.placement(), "touch");
  };
  EXPECT_THAT(worker_for(99), ElementsAre("cpu0"));
  EXPECT_THAT(worker_for(100), ElementsAre("cpu1"));
}

TEST(Threshold, SendsLargeTasksToTheGpu) {
  const Environment environment({{"STARPU_SCHED", "threshold"}, {"YOKE_THRESHOLD", "4000"}, {"STARPU_NCUDA", "1"}});
  YOKE_SKIP_WITHOUT_GPU();
  const Placement placement = train({Grain::layer, "1"}).placement;
  EXPECT_THAT(workers_of(placement, "4.backward"), ElementsAre("cuda0"));
  EXPECT_THAT(workers_of(placement, "6.update"), testing::Each(testing::StartsWith("cpu")));
}

TEST(Threshold, RefusesWhatIsNoNumberOfBytes) {
  for (const char* value : {"-1", "1.5", "1MB"}) {
    const Environment environment({{"STARPU_SCHED", "threshold"}, {"YOKE_THRESHOLD", value}});
    EXPECT_THAT([] { Runtime(); }, throws("YOKE_THRESHOLD", value));
  }
}

struct FixedPlacement {
  explicit FixedPlacement(std::string_view text)
      : environment(
            {{"YOKE_EMULATE", "1,3"}, {"STARPU_SCHED", "fixed"}, {"YOKE_PLACEMENT", folder.write("p.json", text)}}) {}

  TemporaryFolder folder;
  Environment environment;
};

TEST(Fixed, PlacesListedTasksAndImpliesTheirGrain) {
  const FixedPlacement fixed(R"({"0.forward": "cpu1", "4.backward": "cpu1", "4.update": "cpu0", "batch": "cpu"})");
  const Trained trained = train({});
  EXPECT_EQ(trained.plan.settings(), "YOKE_GRAIN=layer YOKE_SHARDS=1");
  EXPECT_THAT(workers_of(trained.placement, "0.forward"), ElementsAre("cpu1"));
  EXPECT_THAT(workers_of(trained.placement, "4.backward"), ElementsAre("cpu1"));
  EXPECT_THAT(workers_of(trained.placement, "4.update"), ElementsAre("cpu0"));
}

TEST(Fixed, ATrainingsPlacementAlsoServesAnEvaluation) {
  const FixedPlacement fixed(R"({"0.forward": "cpu1", "0.backward": "cpu1"})");
  evaluate(small_model(), small_data());
  EXPECT_THAT(workers_of(runtime().placement(), "0.forward"), ElementsAre("cpu1"));
  train({});
}

TEST(Fixed, PlacesSubmittedTasksByTheirCodeletsName) {
  const FixedPlacement fixed(R"({"touch": "cpu1"})");
  const Runtime on = runtime();
  for (int round = 0; round < 10; ++round) on.submit<Touch>(zeros(1), zeros(1));
  on.wait();
  EXPECT_THAT(workers_of(on.placement(), "touch"), ElementsAre("cpu1"));
}

TEST(Fixed, RefusesAnUnknownTask) {
  const FixedPlacement fixed(R"({"0.forwad": "cpu1"})");
  EXPECT_THAT([] { train({}); }, throws("p.json", "'0.forwad'", "did you mean '0.forward'"));
  EXPECT_THAT([] { train({Grain::step}); }, throws("at step grain"));
}

TEST(Fixed, RefusesABadFile) {
  for (const auto& [text, cause] :
       std::map<std::string, std::string>{{R"({"0.forward": "cuda0"})", "the workers here are cpu, cpu0, cpu1"},
                                          {R"({"0.forward": 0})", "must map tasks"},
                                          {R"(["cpu0"])", "must map tasks"},
                                          {R"({"step": "cpu0", "step": "cpu1"})", "twice"},
                                          {R"({"step": )", "not valid JSON"},
                                          {"", "not valid JSON"}}) {
    const FixedPlacement fixed(text);
    EXPECT_THAT([] { Runtime(); }, throws("p.json", cause));
  }
  const TemporaryFolder folder;
  for (const std::string file : {folder.path() / "none.json", folder.path(), std::filesystem::path()}) {
    const Environment environment({{"STARPU_SCHED", "fixed"}, {"YOKE_PLACEMENT", file}});
    EXPECT_THAT([] { Runtime(); }, throws("YOKE_PLACEMENT", file));
  }
}

/// Does what the running test says.
struct Scripted : Policy {
  static inline std::function<int(const ReadyTask&)> on_choose;
  static inline std::function<std::vector<int>(const Step&)> on_plan;
  static inline std::function<std::vector<double>(const Step&)> on_priorities;

  explicit Scripted(const std::vector<Worker>&) {}
  int choose(const ReadyTask& task) override { return on_choose(task); }
  std::vector<int> plan(const Step& step) override { return on_plan(step); }
  std::vector<double> priorities(const Step& step) override { return on_priorities(step); }
};

class OwnPolicy : public testing::Test {
 protected:
  OwnPolicy() {
    [[maybe_unused]] static const bool once = (register_policy<Scripted>("scripted"), true);
    Scripted::on_choose = [](const ReadyTask& task) { return task.planned.value_or(earliest_finish(task)); };
    Scripted::on_plan = [](const Step&) { return std::vector<int>(); };
    Scripted::on_priorities = [](const Step&) { return std::vector<double>(); };
  }

 private:
  Environment environment_{{{"YOKE_EMULATE", "1,2"}, {"STARPU_SCHED", "scripted"}}};
};

TEST_F(OwnPolicy, SeesATasksNameSizeAndCosts) {
  time_emulated_link();
  const Runtime on = runtime();
  const Tensor x = zeros(1000), y = zeros(1);
  Scripted::on_choose = [](const ReadyTask&) { return 1; };
  for (int round = 0; round < 5; ++round) on.submit<Touch>(y, x);
  on.wait();

  std::vector<Candidate> seen;
  Scripted::on_choose = [&](const ReadyTask& task) {
    EXPECT_EQ(task.name, "touch");
    EXPECT_EQ(task.bytes, 1001 * sizeof(double));
    seen.assign(task.candidates.begin(), task.candidates.end());
    return 1;
  };
  on.submit<Touch>(y, x);
  on.wait();
  ASSERT_EQ(seen.size(), 2);
  EXPECT_TRUE(std::isnan(seen[0].run_us));
  EXPECT_GT(seen[1].run_us, 0);
  EXPECT_EQ(seen[1].tasks_waiting, 0);

  on.submit<Touch>(x, y);
  on.wait();
  EXPECT_GT(seen[0].transfer_us, 0);
  EXPECT_EQ(seen[1].transfer_us, 0);
}

TEST_F(OwnPolicy, ItsExceptionsAndBadAnswersCanBeCaught) {
  const Runtime on = runtime();
  const Tensor x = zeros(1), y = zeros(1);
  const auto touch = [&] {
    on.submit<Touch>(x, y);
    on.wait();
  };
  Scripted::on_choose = [](const ReadyTask&) -> int { throw std::logic_error("no idea"); };
  EXPECT_THAT(touch, throws<std::logic_error>("no idea"));
  EXPECT_THAT([] { train({}); }, throws<std::logic_error>("no idea"));
  Scripted::on_choose = [](const ReadyTask&) { return 2; };
  EXPECT_THAT(touch, throws<Error>("scripted chose worker 2", "'touch'", "0, 1"));
  Scripted::on_choose = [](const ReadyTask&) { return 0; };
  touch();
  EXPECT_THAT(y.values<double>(), ElementsAre(1));
}

TEST_F(OwnPolicy, ItsPlanReachesEachTaskAndIsChecked) {
  Scripted::on_plan = [](const Step& step) {
    return std::vector<int>(step.purpose == Step::Purpose::training ? step.tasks.size() : 0, 1);
  };
  EXPECT_THAT(workers_of(train({Grain::layer, "1"}).placement, ""), ElementsAre("cpu1"));
  EXPECT_THAT([] { train({Grain::layer, "12@cpu0"}); }, throws<Error>("chose worker 1"));
  Scripted::on_plan = [](const Step& step) { return std::vector<int>(step.tasks.size() + 1); };
  EXPECT_THAT([] { train({Grain::step, "1"}); }, throws<Error>("planned 2 tasks for a step of 1"));
}

/// The first task ends only once all are submitted, and so releases the other three together.
struct Fork {
  static inline std::atomic<bool> is_submitted;
  static inline std::vector<int> order;

  static constexpr auto name = "fork";
  static void cpu(CpuContext&, In<double>, Out<double>, int number) {
    is_submitted.wait(false);
    order.push_back(number);
  }

  static std::vector<int> run() {
    is_submitted = false;
    order.clear();
    const Tensor x = zeros(1), y = zeros(5);
    std::vector<detail::Run> runs{{"root", {detail::make_call<Fork>(x, y, 0)}, {0}}};
    for (int leaf = 1; leaf <= 3; ++leaf) runs.push_back({"leaf", {detail::make_call<Fork>(y, zeros(1), leaf)}, {0}});
    detail::Execution execution(runtime().engine(), Devices::all);
    const detail::Program program = execution.compile(runs);
    execution.submit(program);
    is_submitted = true;
    is_submitted.notify_all();
    execution.wait();
    return order;
  }
};

TEST_F(OwnPolicy, ItsPrioritiesOrderAWorkersTasks) {
  Scripted::on_priorities = [](const Step&) { return std::vector{0.0, 0.25, -1e30, 0.5}; };
  EXPECT_THAT(Fork::run(), ElementsAre(0, 3, 1, 2));
  Scripted::on_priorities = [](const Step&) { return std::vector{0.0, 2.0, 3.0, 1.0}; };
  EXPECT_THAT(Fork::run(), ElementsAre(0, 2, 1, 3));
  Scripted::on_priorities = [](const Step&) { return std::vector{1.0}; };
  EXPECT_THAT(Fork::run, throws<Error>("ranked 1 tasks for a step of 4"));
  Scripted::on_priorities = [](const Step&) { return std::vector<double>(4, NAN); };
  EXPECT_THAT(Fork::run, throws<Error>("NaN"));
}

TEST_F(OwnPolicy, SeesWhatEachTaskWaitsFor) {
  std::vector<std::string> edges;
  Scripted::on_plan = [&](const Step& step) {
    for (std::size_t task = 0; task < step.tasks.size(); ++task) {
      for (const auto& [earlier, bytes] : step.tasks[task].predecessors)
        edges.push_back(std::to_string(earlier) + ">" + std::to_string(task) + ":" + std::to_string(bytes));
    }
    return std::vector<int>();
  };
  Fork::run();
  EXPECT_THAT(edges, ElementsAre("0>1:40", "0>2:40", "0>3:40"));
}

TEST_F(OwnPolicy, CannotTakeANameThatIsInUse) {
  for (const char* name : {"dmda", "lookahead", "scripted"})
    EXPECT_THAT([&] { register_policy<Scripted>(name); }, throws("already", name));
}

}  // namespace
}  // namespace yoke::test
