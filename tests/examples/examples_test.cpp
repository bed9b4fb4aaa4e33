#include <regex>

#include <gmock/gmock.h>

#include "support/files.hpp"
#include "support/programs.hpp"
#include "yoke/runtime/support/text.hpp"

namespace yoke::test {
namespace {

using testing::HasSubstr;

std::string output_of(const std::vector<std::string>& command) {
  const Outcome outcome = run_program(command);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return outcome.out;
}

/// The number that each match of `pattern` captures.
std::vector<double> numbers_in(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  std::vector<double> numbers;
  for (std::sregex_iterator match(text.begin(), text.end(), expression), end; match != end; ++match) {
    numbers.push_back(std::stod(match->str(1)));
  }
  return numbers;
}

/// The program with MNIST's test digits as its arguments, if YOKE_TEST_DATA has them.
std::vector<std::string> on_digits(const std::string& program) {
  const auto folder = detail::environment("YOKE_TEST_DATA");
  if (!folder) return {};
  std::vector<std::string> command{program};
  for (const auto& file : std::filesystem::directory_iterator(*folder + "/mnist")) command.push_back(file.path());
  std::sort(command.begin() + 1, command.end());  // images, then labels
  return command;
}

TEST(Examples, CustomCodeletComputesAndShowsItsPlacement) {
  const std::string out = output_of({"custom_codelet"});
  EXPECT_THAT(numbers_in(out, "y = (\\d+)"), testing::ElementsAre(100, 100));
  EXPECT_THAT(out, HasSubstr("axpy"));
}

TEST(Examples, CustomSchedulerKeepsEachLayerOnItsWorker) {
  const Outcome outcome = run_program({"custom_scheduler"}, {{"YOKE_EMULATE", "1,2"}});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(numbers_in(outcome.out, "\n0\\.\\w+ \\w+ +cpu(\\d)"), testing::ElementsAre(0, 0, 0));
  EXPECT_THAT(numbers_in(outcome.out, "\n2\\.\\w+ \\w+ +cpu(\\d)"), testing::ElementsAre(1, 1, 1));
}

TEST(Examples, GatedRecurrenceMatchesItsDefinitionAndLearns) {
  const std::string out = output_of({"gated_recurrence"});
  EXPECT_THAT(numbers_in(out, "Largest difference: (\\S+)"), testing::ElementsAre(testing::Le(1e-12)));
  EXPECT_THAT(numbers_in(out, "Held-out accuracy: (\\S+)"), testing::ElementsAre(testing::Gt(0.7)));
}

TEST(Examples, GptLearnsAText) {
  const TemporaryFolder folder;
  std::string text;
  for (int i = 0; i < 20; ++i) text += "the quick brown fox jumps over the lazy dog. ";
  const std::string out = output_of({"gpt", folder.write("fox.txt", text), "60"});
  EXPECT_THAT(numbers_in(out, "loss (\\S+)"), testing::ElementsAre(testing::Gt(4), testing::Lt(0.5)));
  EXPECT_GE(numbers_in(std::regex_replace(out, std::regex("lazy dog"), "<1>"), "<(1)>").size(), 3) << out;
}

TEST(Examples, CustomLayerLearnsItsParameter) {
  const std::string out = output_of({"custom_layer"});
  EXPECT_THAT(numbers_in(out, "epoch 4: .* accuracy ([\\d.]+)"), testing::ElementsAre(testing::Gt(0.8)));
  EXPECT_THAT(numbers_in(out, "run from (\\S+)"), testing::ElementsAre(testing::Lt(0.09)));
}

TEST(Examples, NeuronDerivativesAllocateAndMoveNothing) {
  const std::string out = output_of({"neuron_derivatives"});
  EXPECT_THAT(out, HasSubstr(" 0 allocations, 0 transfers"));
  const std::vector<double> tanh = numbers_in(out, "tanh .* ends with +(\\S+)");
  ASSERT_EQ(tanh.size(), 2);
  EXPECT_NEAR(tanh[1], 1 - tanh[0] * tanh[0], 1e-5);
}

TEST(Examples, UnetRemovesMostOfTheNoise) {
  EXPECT_THAT(numbers_in(output_of({"unet"}), "before, (\\S+) after"), testing::ElementsAre(testing::Lt(0.025)));
}

TEST(Examples, TwoInputsIgnoresTheOutliers) {
  EXPECT_THAT(numbers_in(output_of({"two_inputs"}), "pairs: (\\S+)"), testing::ElementsAre(testing::Lt(0.1)));
}

TEST(Examples, OwnLoopLearnsFromTheBatchesItMakes) {
  EXPECT_THAT(numbers_in(output_of({"own_loop"}), "update 600: .* accuracy (\\S+)"),
              testing::ElementsAre(testing::Gt(0.85)));
}

TEST(Examples, MlpLearnsFashionMnist) {
  EXPECT_THAT(numbers_in(output_of({"mlp"}), "test accuracy: ([\\d.]+)"), testing::ElementsAre(testing::Gt(0.78)));
}

TEST(Examples, MlpReachesItsKnownAccuracyOnDigits) {
  if (on_digits("mlp").empty()) GTEST_SKIP() << "YOKE_TEST_DATA is not set";
  EXPECT_THAT(numbers_in(output_of(on_digits("mlp")), "test accuracy: ([\\d.]+)"),
              testing::ElementsAre(testing::Ge(0.92)));
}

TEST(Examples, TwoBackendsAgree) {
  const bool has_digits = !on_digits("two_backends").empty();
  const std::string out = output_of(has_digits ? on_digits("two_backends") : std::vector<std::string>{"two_backends"});
  const std::vector<double> right = numbers_in(out, "(\\d+) of 1000 right");
  ASSERT_FALSE(right.empty());
  EXPECT_GE(right[0], has_digits ? 960 : 800);
  EXPECT_THAT(out, HasSubstr("3.backward conv2d_backward"));
  if (has_gpu()) {
    EXPECT_THAT(right, testing::ElementsAre(right[0], right[0]));
    EXPECT_THAT(numbers_in(out, "differ by (\\S+)"),
                testing::AllOf(testing::SizeIs(5), testing::Each(testing::Le(1e-9))));
  } else {
    EXPECT_THAT(out, HasSubstr("There is no GPU"));
  }
}

}  // namespace
}  // namespace yoke::test
