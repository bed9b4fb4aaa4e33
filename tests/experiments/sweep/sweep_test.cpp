#include <csignal>
#include <thread>

#include <gmock/gmock.h>

#include "support/browser.hpp"
#include "support/programs.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::test {
namespace {

namespace fs = std::filesystem;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// Stands in for a training. It logs each call with the number of calls that its models have seen. Its steady epochs
/// have ten steps, and take as many seconds as there have been calls. MODE chooses a way to fail.
constexpr auto stand_in = R"sh(#!/bin/sh
echo "$MODE:$(ls "$YOKE_CACHE" | wc -l)" >>calls
calls=$(wc -l <calls)
touch "$YOKE_CACHE/$calls"
case $MODE in
  crash) kill -KILL $$ ;;
  hang) sleep 60 ;;
  refuse) echo 'first line' >&2; echo 'no good' >&2; exit 2 ;;
  babble) echo '{"epochs": 3}'; exit ;;
  wait) [ $calls != 6 ] || { touch waiting; sleep 60; } ;;
esac
echo '{"epochs": [{"seconds": 99}, {"seconds": '$calls', "loss": 0.25}], "steps": 20, "samples": 80, "train_seconds": 8,
 "workers": [{"device": "cpu", "busy_seconds": 8}, {"device": "cpu", "busy_seconds": 4}], "bytes_moved": 123456789}'
)sh";

class SweepCommand : public testing::Test {
 protected:
  SweepCommand() {
    fs::permissions(folder.write("train.sh", stand_in), fs::perms::owner_all);
    folder.write("m.json", R"({"input": [6], "layers": [{"type": "dense", "units": 8}, {"type": "relu"},
                                                        {"type": "dense", "units": 3}]})");
  }

  std::vector<std::string> command(const std::string& text) const {
    return {"yoke", "sweep", folder.write("study.json", text), "--out", out};
  }
  std::vector<std::string> with_stand_in(const std::string& more) const {
    return command(R"({"models": ["m.json"], "data": "none", "program": "train.sh", )" + more + "}");
  }

  /// A column of results.csv.
  std::vector<std::string> column(const std::string& name) const {
    std::vector<std::vector<std::string>> rows{{""}};
    bool quoted = false;
    for (const char letter : contents(out / "results.csv")) {
      if (letter == '"') {
        quoted = !quoted;
      } else if (!quoted && (letter == ',' || letter == '\n')) {
        (letter == ',' ? rows.back() : rows.emplace_back()).emplace_back();
      } else {
        rows.back().back() += letter;
      }
    }
    const auto index = std::ranges::find(rows[0], name) - rows[0].begin();
    std::vector<std::string> cells;
    for (std::size_t row = 1; row + 1 < rows.size(); ++row) cells.push_back(rows[row].at(index));
    return cells;
  }
  std::string calls() const { return detail::join(detail::split(contents(folder.path() / "calls"), '\n'), " "); }

  TemporaryFolder folder;
  fs::path out = folder.path() / "out";
};

TEST_F(SweepCommand, InterleavesRepeatsThatStartFromTheSameModels) {
  const Outcome outcome = run_program(with_stand_in(R"("vary": {"MODE": ["a", "b"]})"));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(calls(), testing::StartsWith("a:0 b:1 a:2 b:2 a:2 b:2 a:2 b:2 "));
  EXPECT_THAT(column("repeat"), ElementsAre("0", "0", "1", "1", "2", "2"));
  EXPECT_THAT(column("step_us"), ElementsAre("300000", "400000", "500000", "600000", "700000", "800000"));
  EXPECT_THAT(column("cpu_utilisation"), Each("0.75"));
  EXPECT_THAT(column("cuda_utilisation"), Each(""));
  EXPECT_THAT(column("bytes_moved"), Each("123456789"));
  EXPECT_THAT(column("final_loss"), Each("0.25"));
  EXPECT_THAT(contents(out / "table.tex"), HasSubstr("m.json & a & 3/3 & 500000 & 300000 & 700000 \\\\"));
}

TEST_F(SweepCommand, SaysWhenNoiseMakesAComparisonUnsafe) {
  ASSERT_EQ(run_program(with_stand_in(R"("vary": {"MODE": ["a", "b"]})")).status, 0);
  const std::string report = contents(out / "report.html");
  EXPECT_THAT(report, HasSubstr("2 of 2 configurations spread over more than 10%"));
  EXPECT_THAT(report, HasSubstr("The widest is m.json, MODE=a, from 300000 to 700000"));
  EXPECT_THAT(report, HasSubstr("<td>m.json, MODE=a</td><td>MODE=b</td>"));
  EXPECT_THAT(contents(out / "table.tex"), HasSubstr("In 1 of the comparisons"));
}

TEST_F(SweepCommand, TrustsRepeatsThatAgree) {
  folder.write("train.sh", R"(#!/bin/sh
echo '{"epochs": [{"seconds": '$MODE'}], "steps": 10}')");
  ASSERT_EQ(run_program(with_stand_in(R"("vary": {"MODE": [1, 2]})")).status, 0);
  EXPECT_THAT(contents(out / "report.html"), testing::AllOf(Not(HasSubstr("spread over")), Not(HasSubstr("overlap"))));
}

TEST_F(SweepCommand, FailuresBecomeRows) {
  const Outcome outcome = run_program(with_stand_in(
      R"("repeats": 1, "timeout_s": 2, "vary": {"MODE": ["crash", "hang", "refuse", "babble", "fine"]})"));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(column("status"), ElementsAre(HasSubstr("crashed with signal 9"), "timeout after 2 s", "exit 2: no good",
                                            HasSubstr("not the JSON"), "ok"));
  EXPECT_THAT(column("step_us"), ElementsAre("", "", "", "", "1000000"));
  EXPECT_EQ(contents(out / "logs/run-3.txt"), "first line\nno good\n");
  EXPECT_THAT(contents(out / "report.html"), HasSubstr("4 of 5 runs failed"));
}

TEST_F(SweepCommand, ARunWithoutItsDevicesFails) {
  const Outcome outcome = run_program(command(R"({"models": ["m.json"], "data": "synthetic:64", "repeats": 1,
      "fixed": {"STARPU_NCUDA": 1, "STARPU_NCPU": 1, "CUDA_VISIBLE_DEVICES": "-1", "epochs": 2, "shards": 1}})"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(column("status"), ElementsAre("asked for STARPU_NCUDA=1 but got 0"));
  EXPECT_THAT(column("step_us"), ElementsAre(""));
}

TEST_F(SweepCommand, ResumesAfterCtrlC) {
  const auto sweep = with_stand_in(R"("repeats": 2, "vary": {"MODE": ["a", "wait"]})");
  Process first(sweep);
  for (int polls = 0; polls < 6000 && !fs::exists(folder.path() / "waiting"); ++polls)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_THAT(run_program(sweep).err, HasSubstr("in use"));
  first.signal(SIGINT);
  EXPECT_EQ(first.wait().status, 130);
  EXPECT_THAT(column("step_us"), ElementsAre("300000", "400000", "500000"));
  EXPECT_THAT(contents(out / "report.html"), HasSubstr("1 of 4 runs are still to do"));

  EXPECT_EQ(run_program(sweep).status, 0);
  EXPECT_THAT(column("step_us"), ElementsAre("300000", "400000", "500000", "700000"));
  EXPECT_THAT(calls(), testing::StartsWith("a:0 wait:1 a:2 wait:2 a:2 wait:2 wait:2 "));

  const std::string finished = calls();
  EXPECT_EQ(run_program(sweep).status, 0);
  EXPECT_EQ(calls(), finished);
}

TEST_F(SweepCommand, RefusesAFolderThatHoldsSomethingElse) {
  const auto expect_refusal = [&](const Outcome& outcome, const std::string& cause) {
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  };
  const std::string study = R"("repeats": 1, "vary": {"MODE": ["a"]})";
  folder.write("out/results.csv", "mine");
  expect_refusal(run_program(with_stand_in(study)), "already holds results.csv");
  EXPECT_EQ(contents(out / "results.csv"), "mine");

  fs::remove(out / "results.csv");
  ASSERT_EQ(run_program(with_stand_in(study)).status, 0);
  const std::string results = contents(out / "results.csv");
  expect_refusal(run_program(with_stand_in(R"("repeats": 1, "vary": {"MODE": ["b"]})")), "varied settings");
  expect_refusal(run_program(with_stand_in(study), {{"YOKE_EMULATE", "1,3"}}), "inherited variables");
  folder.write("m.json", "{}");
  expect_refusal(run_program(with_stand_in(study)), "differs in its models");
  EXPECT_EQ(contents(out / "results.csv"), results);
}

TEST_F(SweepCommand, ReportsRealTrainingsWithAwkwardNames) {
  const std::string name = "=<i>R&D_50%,é.json";
  fs::rename(folder.path() / "m.json", folder.path() / name);
  const Outcome outcome = run_program(command(R"({"models": [")" + name + R"("], "data": "synthetic:128", "repeats": 2,
      "fixed": {"epochs": 3, "YOKE_EMULATE": "1,2", "grain": "layer", "shards": 2}, "vary": {"batch": [8, 64, 32]}})"));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  ASSERT_THAT(column("status"), testing::AllOf(testing::SizeIs(6), Each("ok")));
  EXPECT_THAT(column("model"), Each("'" + name));
  EXPECT_THAT(column("plan_shards"), ElementsAre("4,4", "32,32", "16,16", "4,4", "32,32", "16,16"));
  EXPECT_THAT(column("plan_grain"), Each("layer"));
  EXPECT_THAT(column("ncpu"), Each("2"));
  EXPECT_THAT(column("ncuda"), Each("0"));
  EXPECT_THAT(column("emulated"), Each("true"));
  EXPECT_THAT(column("variables"), Each(HasSubstr("YOKE_EMULATE=1,2")));
  for (const char* filled : {"step_us", "host", "cpu", "version", "final_loss", "cpu_utilisation", "bytes_moved"})
    EXPECT_THAT(column(filled), Each(Not(""))) << filled;
  EXPECT_THAT(contents(out / "table.tex"),
              HasSubstr(R"(=\textless{}i\textgreater{}R\&D\_50\%,é.json (emulated) & 8 & 2/2)"));
  EXPECT_THAT(contents(out / "figures/model-1-step-time.svg"), HasSubstr("(emulated devices)"));
  for (const std::string name : {"configuration-1", "configuration-2", "configuration-3"}) {
    EXPECT_TRUE(exists(out / "traces" / (name + ".json")));
    EXPECT_THAT(contents(out / "figures" / (name + "-gantt.svg")), HasSubstr("<title>2.backward #1: "));
  }
  EXPECT_THAT(contents(out / "report.html"), testing::AllOf(HasSubstr("Lower bounds"), HasSubstr("predicted (µs)")));
  EXPECT_THAT(contents(out / "figures/model-1-network.svg"), HasSubstr("<title>0.update: "));

  const auto page = render(out / "report.html");
  if (!page) GTEST_SKIP() << no_browser;
  EXPECT_THAT(page->dom, HasSubstr("<h2>=&lt;i&gt;R&amp;D_50%,é.json</h2>"));
  EXPECT_THAT(page->dom, HasSubstr("<aside>6 of 6 runs used emulated devices"));
  EXPECT_EQ(page->count("svg"), 6);
  EXPECT_EQ(page->count("script") + page->count("link") + page->count("img"), 0);
}

}  // namespace
}  // namespace yoke::test
