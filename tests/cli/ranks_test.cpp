#include <csignal>
#include <thread>

#include <fmt/core.h>

#include "cli/workspace.hpp"
#include "support/values.hpp"
#include "yoke/training/checkpoint.hpp"

namespace yoke::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class Ranks : public Workspace {
 protected:
  void SetUp() override {
    if (run("test -e \"$(dirname \"$(command -v yoke)\")/../lib/libyoke_mpi.so\"").status != 0)
      GTEST_SKIP() << "built without MPI";
    // The first dense layer is large enough to be summed in slices.
    folder.write("cnn.json", R"({"input": [3, 8, 8], "layers": [
        {"type": "conv2d", "filters": 4, "kernel": 3, "bias": false}, {"type": "batch_norm"}, {"type": "relu"},
        {"type": "flatten"}, {"type": "dense", "units": 120}, {"type": "dropout", "p": 0.3}, {"type": "tanh"},
        {"type": "dense", "units": 3}]})");
  }

  static std::string on(int ranks) {
    return "mpirun --allow-run-as-root --oversubscribe --bind-to none --mca btl self,tcp --mca btl_tcp_if_include lo "
           "-n " +
           std::to_string(ranks) + " ";
  }

  void expect_same_weights(const std::string& actual, const std::string& expected) const {
    const StateDict weights = read_checkpoint(path(actual)).weights;
    for (const auto& [name, values] : read_checkpoint(path(expected)).weights)
      EXPECT_TRUE(near(values_of(weights.at(name)), values_of(values), 1e-10)) << name << " of " << actual;
  }

  /// The last batch has two samples, fewer than three ranks.
  const std::string train =
      "yoke train cnn.json --data synthetic:50 --batch 12 --dtype f64 --optimizer sgd --momentum 0.9 --lr 0.01 ";
};

TEST_F(Ranks, GiveTheWeightsOfOneProcess) {
  output_of(train + "--epochs 3 --out alone");
  int number = 0;
  for (const auto& [ranks, plan] : std::vector<std::pair<int, std::string>>{{2, ""},
                                                                            {2, "--shards 2"},
                                                                            {3, "--shards 3"},
                                                                            {3, "--shards 7,2,3 --grain layer"},
                                                                            {3, "--shards 2"},
                                                                            {2, "--shards 4"}}) {
    const std::string out = "ranks" + std::to_string(number++);
    const Json report = json_of(fmt::format("{}{}{} --epochs 3 --out {}", on(ranks), train, plan, out));
    EXPECT_EQ(report["ranks"], ranks);
    if (!plan.empty()) {
      EXPECT_THAT(report["plan"]["settings"].get<std::string>(), HasSubstr("@rank1"));
    }
    expect_same_weights(out, "alone");
  }
}

TEST_F(Ranks, StreamTheSameBatches) {
  for (int channel = 0; channel < 3; ++channel) write_images("photos/" + std::to_string(channel), channel, 9);
  const std::string line =
      "yoke train cnn.json --data photos --batch 5 --dtype f64 --optimizer sgd --epochs 2 --augment flip ";
  output_of(line + "--out alone");
  output_of(on(2) + line + "--stream yes --shards 2 --out streamed");
  expect_same_weights("streamed", "alone");
}

TEST_F(Ranks, RunOutOfPatienceTogether) {
  const std::string line = train + "--epochs 200 --validation 0.3 --metric accuracy --patience 2 --keep best ";
  EXPECT_THAT(output_of(line + "--out alone"), HasSubstr("ended early"));
  output_of(on(2) + line + "--shards 2 --out shared");
  expect_same_weights("shared", "alone");
}

TEST_F(Ranks, PrintOnce) {
  const std::string out = output_of(on(2) + train + "--epochs 1 --validation 0.2");
  EXPECT_NE(out.find("epoch 1/1"), std::string::npos);
  EXPECT_EQ(out.find("epoch 1/1"), out.rfind("epoch 1/1"));
}

TEST_F(Ranks, EndWhenOneIsKilledAndResumeWithAnotherNumber) {
  const std::string endless = train + "--epochs 10000000 --out pieced --shards 2";
  Process job = start("exec " + on(2) + "bash -c 'echo $$ >pid$OMPI_COMM_WORLD_RANK; exec " + endless + "'");
  for (int waited = 0; waited < 120'000 && !fs::exists(path("pieced")); ++waited)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  kill(std::stoi(contents(path("pid1"))), SIGKILL);
  EXPECT_NE(job.wait().status, 0);

  // Wherever the kill found it, the run is given two more epochs.
  Checkpoint killed = read_checkpoint(path("pieced"));
  const std::string epochs = killed.run->flags["epochs"] = std::to_string(killed.run->state.step / 5 + 2);
  write_checkpoint(path("pieced"), killed);
  const std::string to_the_end = train + "--epochs " + epochs + " --resume --out ";
  EXPECT_THAT(output_of(on(3) + to_the_end + "pieced"), HasSubstr("resuming"));
  output_of(to_the_end + "alone");
  expect_same_weights("pieced", "alone");
}

TEST_F(Ranks, FailTogetherAndNameTheCause) {
  const auto by_rank = [](const std::string& line) { return on(2) + "bash -c '" + line + "$OMPI_COMM_WORLD_RANK'"; };
  fs::copy_file(path("fruit.csv"), path("table0"));
  EXPECT_TRUE(fails(by_rank("yoke train model.json --data table"), "rank 1: "));
  EXPECT_TRUE(fails(by_rank(train + "--seed "), "rank 0 has --seed 0 where rank 1 has --seed 1"));
  EXPECT_TRUE(fails(on(2) + train + "--out fruit.csv", "fruit.csv exists"));
  EXPECT_TRUE(fails(on(2) + train + "--shards 6@rank0,6@rank2", "from rank0 to rank1"));
  EXPECT_TRUE(fails(on(2) + "yoke devices", "only train spans ranks"));
  EXPECT_TRUE(fails(on(2) + "yoke train model.json --data fruit.csv --shards 2 --optimizer sgd --lr 1e38", "lower", 1));
}

}  // namespace
}  // namespace yoke::test
