#include <algorithm>
#include <map>

#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/schedulers/planner/shared_plan.hpp"
#include "yoke/training/checkpoint.hpp"
#include "yoke/training/search_job.hpp"
#include "yoke/training/training_job.hpp"

namespace yoke::test {
namespace {

using Status = Trial::Status;

class Search : public testing::Test {
 protected:
  Search() {
    folder.write("cnn.json", R"({"input": [1, 8, 8], "layers": [
        {"type": "conv2d", "filters": 4, "kernel": 3, "bias": false}, {"type": "batch_norm"}, {"type": "relu"},
        {"type": "max_pool2d", "kernel": 2}, {"type": "flatten"}, {"type": "dropout", "p": 0.2},
        {"type": "dense", "units": 5}]})");
    folder.write("line.json", R"({"input": [6], "layers": [{"type": "dense", "units": 2}], "loss": "mse"})");
  }

  std::filesystem::path path(const std::string& name) const { return folder.path() / name; }

  /// Shuffling, dropout, batch norm, a schedule, a short last batch and a validation split.
  SearchJob cnn_job() const {
    return {path("cnn.json"),
            {{"data", "synthetic:150"},
             {"validation", "0.2"},
             {"epochs", "3"},
             {"dtype", "f64"},
             {"eps", "1e-4"},
             {"schedule", "cosine"}},
            {{"lr", {"0.02", "0.001"}}, {"seed", {"1", "2", "3"}}, {"batch", {"16", "25"}}}};
  }

  SearchJob line_job(std::vector<GridAxis> grid, const std::string& epochs = "4") const {
    return {path("line.json"), {{"data", "synthetic:200"}, {"optimizer", "sgd"}, {"epochs", epochs}}, std::move(grid)};
  }

  SearchReport expect_trials_as_if_alone(const Variables& variables) const {
    const SearchJob job = cnn_job();
    std::map<Index, StateDict> weights;
    SearchReport report;
    {
      const Environment environment(variables);
      const auto keep = [&](const Trial& trial, const Model& model) { weights[trial.number] = model.state_dict(); };
      report = search(job, {.after_trial = keep});
    }
    EXPECT_EQ(weights.size(), 12);
    const Runtime running = runtime();
    for (const Trial& trial : report.trials) {
      Flags flags = trial.settings;
      flags.insert(job.flags.begin(), job.flags.end());
      flags["validation-seed"] = "0";
      const TrainingReport alone =
          train({job.model_file, flags, {Grain::step, "1"}, path("alone"), TrainingJob::IfExists::overwrite});
      const auto& [result, validation] = alone.epochs.back();
      EXPECT_TRUE(near(weights.at(trial.number), read_weights(path("alone")), 1e-10));
      EXPECT_TRUE(near({trial.loss, trial.accuracy, trial.validation->loss, trial.validation->accuracy},
                       {result.loss, result.accuracy, validation->loss, validation->accuracy}, 1e-10));
    }
    return report;
  }

  TemporaryFolder folder;
};

TEST_F(Search, EachTrialEndsAsItWouldAlone) { expect_trials_as_if_alone({}); }

TEST_F(Search, TrialsMoveBetweenMemories) {
  // Under dmda the fast worker may keep up with such short tasks alone.
  EXPECT_GT(expect_trials_as_if_alone({{"YOKE_EMULATE", "1,2"}, {"STARPU_SCHED", "random"}}).bytes_moved, 0);
}

TEST_F(Search, HonoursAForcedPlan) {
  const SearchReport report = expect_trials_as_if_alone({{"YOKE_SHARDS", "2"}, {"YOKE_GRAIN", "layer"}});
  EXPECT_GT(report.cpu_tasks + report.cuda_tasks, 20 * report.steps);
}

TEST_F(Search, TrialsShareAGpusStreams) {
  YOKE_SKIP_WITHOUT_GPU();
  const SearchReport report = expect_trials_as_if_alone({{"STARPU_NCPU", "0"}, {"STARPU_NCUDA", "1"}});
  ASSERT_GT(report.workers.size(), 1);
  EXPECT_EQ(report.workers[1].name, "cuda0.1");
  EXPECT_EQ(report.workers[1].memory_node, report.workers[0].memory_node);
}

TEST(Lanes, TakeTurnsOnTheStreamsOfEachGpu) {
  std::vector<Worker> workers;
  for (const unsigned memory : {1, 1, 1, 2, 2, 0, 0})
    workers.push_back({.device = memory > 0 ? Device::cuda : Device::cpu, .memory_node = memory});
  using testing::UnorderedElementsAre;
  EXPECT_THAT(detail::with_one_stream(workers, {0, 1, 2, 3, 4, 5, 6}, 0), UnorderedElementsAre(0, 3, 5, 6));
  EXPECT_THAT(detail::with_one_stream(workers, {0, 1, 2, 3, 4, 5, 6}, 5), UnorderedElementsAre(2, 4, 5, 6));
  EXPECT_THAT(detail::with_one_stream(workers, {0, 6}, 5), UnorderedElementsAre(0, 6));
}

TEST_F(Search, EachMemoryGetsTheDataOnce) {
  const Environment environment(Variables{{"YOKE_EMULATE", "1,1"}});
  SearchJob job = line_job({{"seed", {"1", "2", "3", "4", "5", "6"}}}, "1");
  job.flags["data"] = "synthetic:100000";
  const Runtime running;
  const SearchReport report = search(job);
  constexpr Index data_bytes = 100'000 * 8 * sizeof(float);
  EXPECT_GE(running.counters().bytes_moved, data_bytes);
  EXPECT_LT(report.bytes_moved, data_bytes / 10);
}

TEST_F(Search, RanksAndSavesTheBest) {
  SearchJob job = cnn_job();
  job.out = path("best");
  std::map<Index, StateDict> weights;
  const auto keep = [&](const Trial& trial, const Model& model) { weights[trial.number] = model.state_dict(); };
  const SearchReport report = search(job, {.after_trial = keep});
  EXPECT_EQ(report.ranked_by, "validation accuracy");
  EXPECT_TRUE(std::ranges::is_sorted(report.trials, {}, [](const Trial& trial) {
    return std::pair(-trial.validation->accuracy, trial.validation->loss);
  }));
  EXPECT_TRUE(near(read_weights(job.out), weights.at(report.best()->number), 0));
}

TEST_F(Search, ADivergedTrialStopsAlone) {
  const SearchReport report = search(line_job({{"lr", {"1e30", "0.1", "0"}}}));
  EXPECT_EQ(report.ranked_by, "training loss");
  ASSERT_EQ(report.trials.size(), 3);
  EXPECT_EQ(report.trials[0].settings.at("lr"), "0.1");
  EXPECT_EQ(report.trials[1].status, Status::finished);
  EXPECT_EQ(report.trials[1].epochs, 4);
  EXPECT_EQ(report.trials[2].status, Status::diverged);
  EXPECT_THAT(report.trials[2].reason, testing::HasSubstr("in epoch 1"));
}

TEST_F(Search, WeightsThatOnlyTheLastUpdateRuinsAreNoticed) {
  SearchJob job = line_job({{"lr", {"1e300"}}}, "1");
  job.flags["batch"] = "200";
  job.out = path("best");
  const SearchReport report = search(job);
  EXPECT_EQ(report.best(), nullptr);
  EXPECT_THAT(report.trials.at(0).reason, testing::HasSubstr("holds NaN or infinity"));
  EXPECT_FALSE(std::filesystem::exists(job.out));
}

TEST_F(Search, StoppingKeepsTheTrialsThatFinished) {
  SearchJob job = line_job({{"epochs", {"100000000", "2"}}});
  job.flags.erase("epochs");
  job.out = path("best");
  const SearchReport report = search(job, {.go_on = [](const auto& progress) { return progress.trials_ended == 0; }});
  EXPECT_TRUE(report.stopped);
  EXPECT_EQ(report.trials.at(1).status, Status::stopped);
  EXPECT_EQ(read_checkpoint(job.out).run->flags.at("epochs"), "2");
}

TEST_F(Search, RefusesToStream) {
  SearchJob job = line_job({{"seed", {"1"}}});
  job.flags["stream"] = "yes";
  EXPECT_THAT([&] { search(job); }, throws("--stream does not apply"));
}

TEST_F(Search, RefusesBadGrids) {
  const auto trying = [&](const std::vector<GridAxis>& grid) { return [=, this] { search(line_job(grid)); }; };
  EXPECT_THAT(trying({}), throws("--grid is required"));
  EXPECT_THAT(trying({{"sed", {"1"}}}), throws("--grid sed", "did you mean 'seed'"));
  EXPECT_THAT(trying({{"validation", {"0.1"}}}), throws("cannot vary", "it varies lr, seed"));
  EXPECT_THAT(trying({{"lr", {}}}), throws("no values"));
  EXPECT_THAT(trying({{"lr", {"0.1", "fast"}}}), throws("--grid lr", "'fast'"));
  EXPECT_THAT(trying({{"lr", {"0.1", "1e-1"}}}), throws("1e-1 is repeated"));
  EXPECT_THAT(trying({{"lr", {"0.1"}}, {"lr", {"1"}}}), throws("more than once"));
  EXPECT_THAT(trying({{"epochs", {"1"}}}), throws("--epochs is given too"));
  EXPECT_THAT(trying({{"seed", {"7"}}, {"momentum", {"0", "1.5"}}}), throws("seed=7 momentum=1.5", "below 1"));
  std::vector<std::string> many;
  for (int value = 1; value <= 400; ++value) many.push_back(std::to_string(value));
  EXPECT_THAT(trying({{"lr", many}, {"seed", many}}), throws("more than 100000 combinations"));
}

}  // namespace
}  // namespace yoke::test
