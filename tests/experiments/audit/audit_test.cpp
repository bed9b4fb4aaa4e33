#include "yoke/experiments/audit.hpp"

#include <nlohmann/json.hpp>

#include "experiments/staged_layer.hpp"
#include "support/errors.hpp"
#include "support/programs.hpp"

namespace yoke::test {
namespace {

using nlohmann::json;
using testing::Contains;
using testing::HasSubstr;
using testing::IsEmpty;

const Variables two_workers{{"YOKE_EMULATE", "1,1"}};

TEST(Audit, ShowsWhereEachOperatorRanAndWhatItMoved) {
  const Environment environment(two_workers);
  AuditOptions options{.train = {.batch = 8}};
  options.train.plan.place = [](const std::string& task) { return task == "1.forward" ? "cpu1" : "cpu0"; };
  const Audit result = audit(Runtime(), around({{.call_us = 2000}}), options);

  const auto staged = std::ranges::find(result.operators, "1.forward", &Audit::Operator::label);
  ASSERT_NE(staged, result.operators.end());
  EXPECT_EQ(staged->codelet, "staged_copy");
  EXPECT_EQ(staged->inputs, (std::vector{Shape{8, 4}}));
  EXPECT_EQ(staged->runs, (std::map<std::string, Index>{{"cpu1", result.steps}}));
  EXPECT_GE(staged->measured_us, 2000);
  EXPECT_GE(staged->predicted_us, 2000);
  EXPECT_EQ(staged->bytes_moved, 8 * 4 * sizeof(float));
  for (const auto& [label, worker] : result.placement()) EXPECT_EQ(worker, label == "1.forward" ? "cpu1" : "cpu0");
  EXPECT_TRUE(result.emulated);
  EXPECT_EQ(result.largest(Difference::Pass::gradient)->value, 0);
  EXPECT_THAT(result.disagreements(), IsEmpty());
}

TEST(Audit, CatchesALayerWhoseDevicesDisagreeAndBlamesNoOther) {
  const Environment environment(two_workers);
  for (const int pass : {0, 1}) {
    const Architecture faulty = around({{.wrong_worker = 1, .wrong_pass = pass}});
    const std::vector<Difference> found = audit(Runtime(), faulty).disagreements();
    ASSERT_EQ(found.size(), 2) << "once for each grain";
    for (const Difference& difference : found) {
      EXPECT_EQ(difference.label, pass == 0 ? "1.forward" : "1.backward");
      EXPECT_EQ(difference.pass, pass == 0 ? Difference::Pass::output : Difference::Pass::gradient);
      EXPECT_NEAR(difference.value, 0.01, 1e-6);
    }
    EXPECT_THAT(audit(Runtime(), faulty, {.tolerance = 0.02}).disagreements(), IsEmpty());
  }
}

TEST(Audit, FindsThatTheCpuAndTheGpuAgree) {
  YOKE_SKIP_WITHOUT_GPU();
  for (const std::string name : {"basic_cnn", "two_conv", "mlp", "lstm", "resnet9"}) {
    const Architecture architecture = read_model_file(source_path("examples/models/" + name + ".json"));
    const Audit result = audit(runtime(), architecture, {.train = {.batch = 4}});
    EXPECT_THAT(result.compared, Contains("cuda0"));
    for (const Difference& wrong : result.disagreements())
      ADD_FAILURE() << name << ' ' << wrong.label << ' ' << wrong.codelet << ' ' << wrong.value;
  }
}

TEST(AuditCommand, WritesThePlacementThatItReports) {
  const TemporaryFolder folder;
  const auto file = folder.path() / "placement.json";
  const Outcome outcome = run_program({"yoke", "audit", source_path("examples/models/basic_cnn.json"), "--data",
                                       "synthetic:21", "--batch", "8", "--placement", file, "--json"},
                                      two_workers);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const json report = json::parse(outcome.out), placement = json::parse(contents(file));
  EXPECT_EQ(report["agree"], true);
  EXPECT_EQ(report["emulated"], true);
  const json& convolution = report["operators"][2];  // after the gathering of features and of labels
  EXPECT_EQ(convolution["name"], "0.forward");
  EXPECT_EQ(convolution["outputs"], json({{8, 26, 26, 4}}));
  EXPECT_EQ(convolution["device"], placement["0.forward"]);
  for (const json& call : report["operators"]) EXPECT_TRUE(placement.contains(call["name"]));
}

TEST(AuditCommand, SaysWhenThereIsNothingToCompare) {
  const std::string model = source_path("examples/models/mlp.json");
  const Outcome outcome = run_program({"yoke", "audit", model}, {{"STARPU_NCUDA", "0"}});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("nothing was compared"));
  EXPECT_EQ(run_program({"yoke", "audit", model, "--tolerance", "small"}).status, 2);
  EXPECT_EQ(run_program({"yoke", "audit", model, "--split", "test"}).status, 2);
}

}  // namespace
}  // namespace yoke::test
