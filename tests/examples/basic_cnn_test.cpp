#include <regex>

#include <gmock/gmock.h>

#include "support/programs.hpp"
#include "support/values.hpp"
#include "yoke/data/formats/idx.hpp"

namespace yoke::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

/// Checks that the program printed 20 epoch lines and nothing else, and learnt. Returns the losses.
Values expect_trained(const Outcome& outcome) {
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  const std::regex line(R"(Epoch: (\d+), Loss: (\d\.\d{6}), Accuracy: (\d\.\d{6})\n)");
  Values losses;
  double accuracy = 0;
  for (std::sregex_iterator match(outcome.out.begin(), outcome.out.end(), line), end; match != end; ++match) {
    EXPECT_EQ(std::stoul(match->str(1)), losses.size());
    losses.push_back(std::stod(match->str(2)));
    accuracy = std::stod(match->str(3));
  }
  EXPECT_EQ(std::regex_replace(outcome.out, line, ""), "");
  EXPECT_TRUE(losses.size() == 20 && losses.back() <= 0.65 && accuracy >= 0.77) << outcome.out;
  return losses;
}

void expect_refused(const Outcome& outcome, const std::string& cause) {
  EXPECT_EQ(outcome.status, 2);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, HasSubstr(cause));
  EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
}

TEST(BasicCnn, LearnsTheSameAtBothGrainsAndSaysWhereItRan) {
  const Outcome planned = run_program({"basic_cnn"}),
                layers = run_program({"basic_cnn"}, {{"YOKE_GRAIN", "layer"}, {"YOKE_STATS", "1"}});
  EXPECT_TRUE(near(expect_trained(layers), expect_trained(planned), 1e-3));
  EXPECT_EQ(planned.err, "");
  for (const char* row :
       {"0.forward conv2d_forward", "3.backward transpose", "4.update sgd_update", "YOKE_GRAIN=layer"}) {
    EXPECT_THAT(layers.err, HasSubstr(row));
  }
}

TEST(BasicCnn, GivesStarpuNothingToWarnAbout) {
  run_program({"bench_empty_runtime"});  // the first start announces that it times the bus
  const Outcome outcome = run_program({"basic_cnn"}, {{"STARPU_SILENT", "0"}});
  expect_trained(outcome);
  // With a GPU it remarks on the host's hwloc, and on the one copy of the data set, which is not pinned.
  const std::regex remarks(".*(hwloc CUDA plugin|asynchronous transfer).*\n");
  EXPECT_EQ(std::regex_replace(outcome.err, remarks, ""), "");
}

TEST(BasicCnn, RefusesBadFiles) {
  const TemporaryFolder folder;
  const auto [images, labels] = fashion_mnist();
  expect_refused(run_program({"basic_cnn", folder.path() / "absent", labels}), "absent");
  expect_refused(run_program({"basic_cnn",
                              folder.write("short.gz", contents(images).substr(0, file_size(images) - 1000)), labels}),
                 "truncated");
  expect_refused(run_program({"basic_cnn", labels, images}), "swapped");
  expect_refused(run_program({"basic_cnn", images}), "usage");
}

TEST(BasicCnn, RefusesBadVariables) {
  expect_refused(run_program({"basic_cnn"}, {{"STARPU_NCPU", "abc"}}), "STARPU_NCPU=abc");
  expect_refused(run_program({"basic_cnn"}, {{"STARPU_NCPU", "-1"}}), "STARPU_NCPU=-1");
  expect_refused(run_program({"basic_cnn"}, {{"STARPU_SCHED", "fastest"}}), "STARPU_SCHED=fastest");
  expect_refused(run_program({"basic_cnn"}, {{"STARPU_NCPU", "0"}, {"CUDA_VISIBLE_DEVICES", ""}}), "no worker");
}

TEST(BasicCnn, TrainsTwiceAtOnceAndThenWithDamagedModels) {
  const TemporaryFolder cache;
  const Variables variables{{"YOKE_CACHE", cache.path()}};
  Process first({"basic_cnn"}, variables), second({"basic_cnn"}, variables);
  expect_trained(first.wait());
  expect_trained(second.wait());

  int files = 0;
  for (const fs::path& file : std::vector<fs::path>(fs::directory_iterator(cache.path()), {})) {
    fs::resize_file(file, fs::file_size(file) / 2);
    ++files;
  }
  EXPECT_GE(files, 2) << "the links, the timings and, where bodies need workspace, its sizes";
  const Outcome outcome = run_program({"basic_cnn"}, variables);
  expect_trained(outcome);
  EXPECT_EQ(outcome.err, "");
}

TEST(BasicCnn, TrainsWithACacheThatCannotBeWritten) {
  const TemporaryFolder folder;
  const std::string beneath_a_file = folder.write("file", "") / "cache";
  expect_trained(run_program({"basic_cnn"}, {{"YOKE_CACHE", beneath_a_file}, {"HOME", beneath_a_file}}));
}

}  // namespace
}  // namespace yoke::test
