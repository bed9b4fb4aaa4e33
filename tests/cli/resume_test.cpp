#include <csignal>
#include <thread>

#include "cli/workspace.hpp"
#include "support/runtimes.hpp"
#include "support/values.hpp"
#include "yoke/training/checkpoint.hpp"
#include "yoke/training/training_job.hpp"

namespace yoke::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::HasSubstr;

class Resume : public Workspace {
 protected:
  Resume() {
    folder.write("cnn.json", R"({"input": [1, 8, 8], "layers": [
        {"type": "conv2d", "filters": 4, "kernel": 3}, {"type": "batch_norm"}, {"type": "relu"}, {"type": "flatten"},
        {"type": "dense", "units": 200}, {"type": "dropout", "p": 0.3}, {"type": "dense", "units": 5}]})");
  }

  /// Returns once a run has saved an epoch.
  static void await_epoch(const Process& process) {
    for (int waited = 0; waited < 120'000; ++waited) {
      const std::string out = process.out();
      if (out.find("\nepoch ") != std::string::npos) return;
      std::this_thread::sleep_for(1ms);
    }
    throw std::runtime_error("no epoch has ended");
  }

  std::set<std::string> files() const {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder.path())) names.insert(entry.path().filename());
    return names;
  }

  /// Adam, shuffling, dropout, augmentation, batch norm, a schedule and a short last batch, under one CPU plan. It
  /// is too long to finish, so every signal finds it running.
  const std::string long_run =
      "STARPU_NCUDA=0 exec yoke train cnn.json --data synthetic:500 --epochs 100000 --batch 16 --schedule one-cycle "
      "--augment flip,crop --grain step --shards 1 --resume --out ";
  const std::string fruit_run = "yoke train model.json --data fruit.csv --out m ";
};

TEST_F(Resume, AfterSignalsAndKillsEndsWithTheSameBytes) {
  for (int attempt = 0; attempt < 23; ++attempt) {
    const int signal = std::array{SIGKILL, SIGINT, SIGKILL, SIGKILL, SIGTERM, SIGKILL}[attempt % 6];
    Process process = start(long_run + "pieced");
    if (attempt % 6 != 0) await_epoch(process);  // the others are killed as they start
    std::this_thread::sleep_for(attempt * (attempt % 6 != 0 ? 700us : 8000us));
    process.signal(signal);
    const Outcome outcome = process.wait();
    ASSERT_EQ(outcome.status, signal == SIGKILL ? -signal : 128 + signal) << outcome.err;
  }
  const Checkpoint::Run pieced = read_checkpoint(path("pieced")).run.value();
  EXPECT_GE(pieced.state.step, 19 * 32) << "an epoch for each attempt that awaited one";
  const Environment cpu_only(Variables{{"STARPU_NCUDA", "0"}});
  const Flags flags{{"data", "synthetic:500"},
                    {"epochs", "100000"},
                    {"batch", "16"},
                    {"schedule", "one-cycle"},
                    {"augment", "flip,crop"}};
  train({path("cnn.json"), flags, {Grain::step, "1"}, path("whole")},
        {.go_on = [&](const TrainingProgress& at) { return at.step < pieced.state.step; }});
  EXPECT_TRUE(contents(path("pieced")) == contents(path("whole")));
  EXPECT_THAT(files(), testing::ElementsAre("cnn.json", "fruit.csv", "model.json", "pieced", "whole"));
}

TEST_F(Resume, ASignalSavesInsideAnEpoch) {
  Process process = start("exec yoke train model.json --data synthetic:20000 --batch 2 --epochs 1000 --out m");
  await_epoch(process);
  process.signal(SIGTERM);
  process.signal(SIGTERM);  // as `timeout` sends it
  const Outcome outcome = process.wait();
  EXPECT_EQ(outcome.status, 143);
  const auto [epoch, step] = std::div(read_checkpoint(path("m")).run->state.step, Index{10000});
  EXPECT_THAT(outcome.out, HasSubstr("stopped in epoch " + std::to_string(epoch + 1) + "/1000 after " +
                                     std::to_string(step) + " of 10000 steps"));
}

TEST_F(Resume, FromAnyStepGivesTheSameBytesAndFigures) {
  const Environment cpu_only(Variables{{"STARPU_NCUDA", "0"}});
  const Runtime kept_running;
  for (const Grain grain : {Grain::layer, Grain::step}) {
    TrainingJob job{
        path("cnn.json"),
        {{"data", "synthetic:33"}, {"batch", "8"}, {"epochs", "3"}, {"schedule", "cosine"}, {"augment", "crop"}},
        {grain, "2"},
        path("whole"),
        TrainingJob::IfExists::overwrite};
    const TrainingReport whole = train(job);

    fs::remove(job.out = path("pieced"));
    job.if_exists = TrainingJob::IfExists::resume;
    Values losses;
    for (Index stop = 0; stop <= 15; ++stop) {
      const TrainingReport piece = train(job, {.go_on = [&](const TrainingProgress& at) { return at.step < stop; }});
      ASSERT_EQ(read_checkpoint(job.out).run->state.step, stop);
      EXPECT_EQ(piece.stopped, stop < 15);
      for (const EpochReport& epoch : piece.epochs) losses.push_back(epoch.result.loss);
      job.flags = {};  // from now on they come from the checkpoint
    }
    EXPECT_TRUE(contents(job.out) == contents(path("whole")));
    ASSERT_EQ(losses.size(), 3);
    for (int epoch = 0; epoch < 3; ++epoch) EXPECT_EQ(losses[epoch], whole.epochs[epoch].result.loss);
  }
}

TEST_F(Resume, RefusesAnotherRunByName) {
  output_of(fruit_run + "--epochs 3 --lr 0.01 --schedule cosine");
  const std::string saved = contents(path("m"));
  output_of(
      "sed s/6/7/ model.json >wider.json; sed '2s/,7/,8/;3s/smooth/hairy/' fruit.csv >edited.csv;"
      "head -n -1 fruit.csv >shorter.csv; sed s/kiwi/lime/ fruit.csv >renamed.csv; sed 1s/length/size/ fruit.csv "
      ">retitled.csv");
  const std::string resume = fruit_run + "--resume ";
  for (const std::string option :
       {"--lr 0.02", "--batch 4", "--seed 1", "--dtype f64", "--optimizer adamw", "--eps 0.1", "--weight-decay 0.1",
        "--clip-norm 1", "--schedule constant", "--no-shuffle", "--augment flip", "--limit 9", "--validation 0.2",
        "--scale none", "--epochs 4", "--epochs 2", "--init m", "--ignore-columns skin"}) {
    EXPECT_TRUE(fails(resume + option, ", not " + option));
  }
  EXPECT_TRUE(fails("yoke train wider.json --data fruit.csv --out m --resume", "another model: layers/0/units is 6"));
  const std::pair<std::string, std::string> data[] = {{"edited", "other values"},
                                                      {"shorter", "18 samples, not 17"},
                                                      {"renamed", "other names"},
                                                      {"retitled", "'length'"}};
  for (const auto& [name, cause] : data)
    EXPECT_TRUE(fails("yoke train model.json --out m --resume --data " + name + ".csv", cause));
  EXPECT_TRUE(fails("yoke train model.json --data fruit.csv --out fruit.csv --resume", "not a safetensors file"));

  const Json finished = json_of(resume + "--lr 1e-2 --eps 1e-8 --batch 32 --weight-decay 0 --shards 2");
  EXPECT_EQ(finished["steps"], 0);
  EXPECT_EQ(finished["total_steps"], 3);
  EXPECT_TRUE(contents(path("m")) == saved);
}

TEST_F(Resume, GrowsAConstantRunAndFollowsMovedFiles) {
  const std::string options = " --batch 4 --optimizer sgd --momentum 0.9 --validation 0.2 --seed 5 --no-shuffle";
  const std::string train = "STARPU_NCUDA=0 yoke train model.json --grain step --shards 1 --resume ";
  output_of(train + "--data fruit.csv --out whole --epochs 4" + options);
  output_of(train + "--data fruit.csv --test fruit.csv --out m --epochs 2" + options);
  EXPECT_EQ(json_of(train + "--out m --epochs 3")["test"]["samples"], 18);
  const Outcome outcome = run("mv fruit.csv moved.csv; " + train + "--data moved.csv --out m --epochs 4");
  EXPECT_THAT(outcome.err, HasSubstr("--test data is gone"));
  EXPECT_TRUE(near(read_weights(path("m")), read_weights(path("whole")), 0));

  EXPECT_EQ(json_of("yoke train model.json --data moved.csv --out m --overwrite --epochs 1")["total_steps"], 1);
}

TEST_F(Resume, AFailedRunLeavesTheCheckpointWhole) {
  output_of(fruit_run + "--epochs 1");
  const std::string saved = contents(path("m"));
  const std::set<std::string> before = files();
  // A limit on the size of files fails a write part of the way through, as a full disk does.
  EXPECT_TRUE(fails("ulimit -f 200; yoke train cnn.json --data synthetic:8 --out m --overwrite", "m: cannot write", 1));
  EXPECT_TRUE(fails(fruit_run + "--overwrite --optimizer sgd --lr 1e30 --batch 2", "the loss became", 1));
  EXPECT_TRUE(fails(fruit_run + "--overwrite --optimizer sgd --lr 1e300 --epochs 1", "diverged", 1));
  EXPECT_TRUE(contents(path("m")) == saved);
  EXPECT_EQ(files(), before);
}

TEST_F(Resume, AnUnwritableOutputIsReportedBeforeAnythingIsRead) {
  for (const std::string out : {"none/m", "fruit.csv/m", "/proc/m"})
    EXPECT_TRUE(fails("yoke train model.json --data missing.csv --out " + out, out + ": cannot write", 1));
}

TEST_F(Resume, DraftsOfDeadRunsAreRemovedAndOthersKept) {
  const std::string alive = "m." + std::to_string(getpid()) + ".part";
  for (const std::string name : {"m.2000000000.part", "n.2000000000.part", "m.part", "m.old.part", alive.c_str()})
    folder.write(name, "");
  std::set<std::string> expected = files();
  expected.erase("m.2000000000.part");
  expected.insert("m");
  output_of(fruit_run + "--epochs 1");
  EXPECT_EQ(files(), expected);
}

TEST_F(Resume, AFormat1CheckpointLoadsPredictsAndResumes) {
  folder.write("m", contents(source_path("tests/fixtures/format1/model.safetensors")));
  const Json predictions = json_of("yoke predict m fruit.csv")["predictions"];
  // What the version that wrote the file predicted.
  const std::pair<const char*, double> expected[] = {{"apple", 0.9660}, {"banana", 0.9674}, {"kiwi", 0.9961}};
  for (int row = 0; row < 3; ++row) {
    EXPECT_EQ(predictions[row]["class"], expected[row].first);
    EXPECT_NEAR(predictions[row]["probability"], expected[row].second, 1e-4);
  }
  const Json resumed = json_of(fruit_run + "--resume --epochs 21");
  EXPECT_EQ(resumed["steps"], 4);
  EXPECT_EQ(resumed["epochs"][0]["epoch"], 20);
  EXPECT_EQ(read_checkpoint(path("m")).run->state.step, 84);
  EXPECT_EQ(read_checkpoint(path("m")).precision, Precision::f32);
  EXPECT_EQ(json_of("yoke eval m --data fruit.csv")["accuracy"], 1);
}

TEST_F(Resume, GoesBetweenAGpuAndACpu) {
  YOKE_SKIP_WITHOUT_GPU();
  const std::string cpu = "STARPU_NCUDA=0 yoke ", gpu = "STARPU_NCPU=0 yoke ";
  const std::string train =
      "train cnn.json --data synthetic:40 --batch 16 --eps 1e-4 --dtype f64 --augment flip,crop --resume ";
  output_of(cpu + train + "--epochs 2 --out whole");
  for (const auto& [first, second] : {std::pair(gpu, cpu), std::pair(cpu, gpu)}) {
    fs::remove(path("m"));
    EXPECT_EQ(json_of(first + train + "--epochs 1 --out m")["tasks"]["cuda"] > 0, first == gpu);
    const std::string eval = "eval m --data synthetic:40";
    EXPECT_NEAR(json_of(first + eval)["loss"], json_of(second + eval)["loss"], 1e-10);
    output_of(second + train + "--epochs 2 --out m");
    EXPECT_TRUE(near(read_weights(path("m")), read_weights(path("whole")), 1e-9));
  }
}

}  // namespace
}  // namespace yoke::test
