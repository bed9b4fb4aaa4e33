#include <csignal>
#include <thread>

#include "cli/workspace.hpp"
#include "support/values.hpp"
#include "yoke/training/checkpoint.hpp"

namespace yoke::test {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

class SearchCommand : public Workspace {
 protected:
  const std::string search = "yoke search model.json --data fruit.csv ";
};

TEST_F(SearchCommand, SavesACheckpointThatTheOtherCommandsTake) {
  const Json report = json_of(search + "--validation 0.3 --test fruit.csv --dtype f64 --eps 1e-4 --epochs 5 " +
                              "--grid lr=0.05,0.0001 --grid seed=1,2 --out best");
  ASSERT_EQ(report["trials"].size(), 4);
  EXPECT_EQ(report["ranked_by"], "validation accuracy");
  EXPECT_EQ(report["best"], report["trials"][0]);
  EXPECT_NEAR(json_of("yoke eval best --data fruit.csv")["loss"], report["test"]["loss"], 1e-10);
  EXPECT_EQ(json_of("yoke predict best fruit.csv")["predictions"].size(), report["test"]["samples"]);

  EXPECT_EQ(json_of("yoke train model.json --out best --resume --epochs 8")["epochs"].size(), 3);
  const Json& settings = report["best"]["settings"];
  output_of(
      "yoke train model.json --data fruit.csv --validation 0.3 --validation-seed 0 --dtype f64 --eps 1e-4 "
      "--epochs 8 --out alone --lr " +
      settings["lr"].get<std::string>() + " --seed " + settings["seed"].get<std::string>());
  EXPECT_TRUE(near(read_weights(path("best")), read_weights(path("alone")), 1e-10));
}

TEST_F(SearchCommand, PrintsARankedTable) {
  const std::string out = output_of(search + "--optimizer sgd --grid lr=1e300,0,0.1");
  EXPECT_THAT(out, testing::ContainsRegex("ranked by training loss:\nrank +lr +accuracy +loss\n1 +0.1 [^\n]*\n"
                                          "2 +0 [^\n]*\ndiverged +1e300"));
  EXPECT_THAT(out, HasSubstr("best: --lr 0.1\n"));
}

TEST_F(SearchCommand, RefusesWhatCannotWork) {
  for (const std::string axis : {"lr", "lr=", "=1"})
    EXPECT_TRUE(fails(search + "--grid " + axis, "such as lr=0.1,0.01"));
  EXPECT_TRUE(fails(search + "--grid lr=0.1,,1", "--lr takes a number"));
  EXPECT_TRUE(fails(search + "--grid lr=0.1 --out fruit.csv", "add --overwrite"));
  EXPECT_TRUE(fails(search + "--grid lr=0.1 --validation-seed 1", "needs --validation"));
  EXPECT_TRUE(fails(search + "--optimizer sgd --grid lr=1e300", "no trial finished", 1));
}

TEST_F(SearchCommand, EndsOnASignal) {
  Process process = start("exec " + search + "--epochs 100000000 --grid seed=1,2,3");
  for (int waited = 0; waited < 60'000 && process.out().find("trials: 3") == std::string::npos; ++waited)
    std::this_thread::sleep_for(1ms);
  std::this_thread::sleep_for(200ms);
  process.signal(SIGINT);
  const Outcome outcome = process.wait();
  EXPECT_EQ(outcome.status, 130);
  EXPECT_THAT(outcome.out, HasSubstr("stopped with 0 of 3 trials finished"));
}

TEST_F(SearchCommand, ALargeGridNeedsNoMoreMemory) {
  folder.write("wide.json", R"({"input": [500], "layers": [{"type": "dense", "units": 500}]})");
  const auto peak_with = [&](const std::string& seeds) {
    // AddressSanitizer would otherwise hold on to freed memory.
    return peak_megabytes(
        "ASAN_OPTIONS=$ASAN_OPTIONS:quarantine_size_mb=0 "
        "STARPU_NCPU=2 STARPU_NCUDA=0 yoke search wide.json --data synthetic:8 --epochs 1 --grid seed=" +
        seeds);
  };
  EXPECT_LT(peak_with("$(seq -s, 160)"), peak_with("$(seq -s, 16)") + 50);  // each trial holds 3 MB
}

}  // namespace
}  // namespace yoke::test
