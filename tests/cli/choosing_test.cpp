// Fine-tuning, and choosing epochs and trials by their validation scores.

#include <fmt/core.h>

#include "cli/workspace.hpp"
#include "support/values.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

using testing::HasSubstr;

class Choosing : public Workspace {
 protected:
  Choosing() {
    folder.write(
        "mlp.json",
        R"({"layers": [{"type": "dense", "units": 64}, {"type": "batch_norm1d"}, {"type": "relu"}, {"type": "dense"}]})");
    write_table("noisy.csv", 80, [](double a, double, double noise) { return a + 3 * noise > 0 ? "yes" : "no"; });
  }

  template <class Label>
  void write_table(const std::string& name, Index rows, const Label& label) const {
    const Values v = random_values(4 * rows, 1);
    std::string text = "a,b,c,label\n";
    for (Index i = 0; i < 4 * rows; i += 4)
      text += fmt::format("{},{},{},{}\n", v[i], v[i + 1], v[i + 2], label(v[i], v[i + 1], v[i + 3]));
    folder.write(name, text);
  }

  StateDict weights(const std::string& name) const { return read_weights(path(name)); }

  /// It overfits within a few epochs.
  const std::string noisy = " mlp.json --data noisy.csv --validation 0.4 --batch 8 --dtype f64 ",
                    train = "STARPU_NCUDA=0 yoke train" + noisy + "--lr 0.02 --grain step --shards 1 ";
};

TEST_F(Choosing, KeepsTheWeightsOfTheBestEpochAndResumesFromTheLast) {
  const Json whole = json_of(train + "--epochs 60 --keep best --out whole");
  std::vector<double> losses;
  for (const Json& epoch : whole["epochs"]) losses.push_back(epoch["validation"]["loss"]);
  const Index best = std::ranges::min_element(losses) - losses.begin();
  ASSERT_LT(best, 50);
  EXPECT_EQ(whole["best_epoch"], best);
  output_of(train + fmt::format("--epochs {} --out short", best + 1));
  EXPECT_TRUE(near(weights("whole"), weights("short"), 0));

  output_of(train + "--epochs 55 --keep best --out pieced");
  const Json rest = json_of(train + "--epochs 60 --resume --out pieced");
  EXPECT_EQ(rest["epochs"].back()["validation"], whole["epochs"].back()["validation"]);
  EXPECT_EQ(rest["best_epoch"], best);
  EXPECT_TRUE(near(weights("pieced"), weights("whole"), 0));
  EXPECT_TRUE(fails(train + "--epochs 70 --resume --keep last --out pieced", "--keep best, not --keep last"));
}

TEST_F(Choosing, ShowsTheCheckpointsMetricAfterResuming) {
  output_of(train + "--epochs 1 --metric f1 --keep best --out m");
  EXPECT_THAT(output_of(train + "--epochs 2 --resume --out m"), testing::ContainsRegex("epoch 2/2[^\n]*, f1 "));
}

TEST_F(Choosing, ResumesOnlyOnTheValidationSamplesThatChoseItsBest) {
  write_table("other.csv", 40, [](double a, double, double) { return a > 0 ? "yes" : "no"; });
  const std::string line = "yoke train mlp.json --data noisy.csv --keep best --resume --out m --validation ";
  output_of(line + "other.csv --epochs 1");
  EXPECT_TRUE(fails(line + "noisy.csv --epochs 2", "other validation samples"));
  EXPECT_EQ(json_of("mv other.csv moved.csv; " + line + "moved.csv --epochs 2")["epochs"].size(), 1);
}

TEST_F(Choosing, ResumesTheWinnerOfASearchByAMetricAndAFineTuningOfIt) {
  output_of("yoke search" + noisy + "--metric f1 --grid lr=0.1,0.01 --epochs 1 --out s");
  EXPECT_EQ(json_of("yoke train mlp.json --out s --resume --epochs 3")["epochs"].size(), 2);
  output_of("yoke train s --data noisy.csv --epochs 1 --out tuned");
  EXPECT_EQ(json_of("yoke train ./s --resume --epochs 2 --out tuned")["epochs"].size(), 1);
}

TEST_F(Choosing, NamesEachPredictedTargetAfterAFineTuningInAnotherOrder) {
  folder.write("two.json", R"({"loss": "mse", "layers": [{"type": "dense"}]})");
  folder.write("two.csv", "x,small,large\n0,1,1000\n1,2,2000\n2,3,3000\n");
  output_of("yoke train two.json --data two.csv --label-column large,small --epochs 200 --lr 0.05 --out first");
  output_of("yoke train first --data two.csv --label-column small,large --epochs 1 --out second");
  output_of("yoke predict second two.csv --out p.csv");
  EXPECT_THAT(contents(path("p.csv")),
              testing::ContainsRegex("prediction_large,prediction_small\r?\n0,(99[0-9]|100[0-9])[.,]"));
}

TEST_F(Choosing, EndsWhenItsPatienceRunsOutAlsoAfterResuming) {
  const std::string line = train + "--epochs 100 --metric auc --resume --out m ";
  const Json first = json_of(line + "--patience 3");
  EXPECT_EQ(first["epochs"].size(), first["best_epoch"].get<int>() + 4);
  EXPECT_EQ(json_of(line)["steps"], 0);
  const Json second = json_of(line + "--patience 5");
  EXPECT_EQ(second["total_steps"].get<int>() / 6 - 1, second["best_epoch"].get<int>() + 5);
}

TEST_F(Choosing, GivesATrialTheEpochThatItsOwnTrainingKeeps) {
  const std::string options = "--epochs 20 --keep best --patience 6 --metric loss ";
  const Json found = json_of("STARPU_NCUDA=0 yoke search" + noisy + options + "--grid lr=0.02 --out found")["best"];
  const Json alone = json_of(train + options + "--out alone");
  EXPECT_EQ(found["best_epoch"], alone["best_epoch"]);
  EXPECT_EQ(found["epochs"], alone["epochs"].size());
  EXPECT_TRUE(near(weights("found"), weights("alone"), 1e-6));
  const auto goes_on = [&](const std::string& out) {
    return json_of(train + "--patience 9 --resume --out " + out)["epochs"].at(0)["loss"];
  };
  EXPECT_NEAR(goes_on("found"), goes_on("alone"), 1e-6);
}

TEST_F(Choosing, FindsRarePositivesByAucWithBalancedWeights) {
  write_table("rare.csv", 1500,
              [](double a, double b, double noise) { return a + b + 1.2 * noise > 1.95 ? "sick" : "well"; });
  const Json search = json_of(
      "yoke search mlp.json --data rare.csv --test rare.csv --validation 0.3 --epochs 5 --grid lr=0.01,0.001 --metric "
      "auc --class-weights balanced");
  EXPECT_EQ(search["ranked_by"], "validation auc");
  EXPECT_GE(search["trials"][0]["validation"]["auc"], search["trials"][1]["validation"]["auc"]);
  EXPECT_GT(search["test"]["class_recall"][0], 0.8);
}

TEST_F(Choosing, RefusesWhatCannotBeMeasuredBeforeItTrains) {
  EXPECT_TRUE(fails("yoke train mlp.json --data noisy.csv --keep best", "add --validation"));
  EXPECT_TRUE(fails(train + "--metric auc", "needs --keep best or --patience"));
  EXPECT_TRUE(fails(train + "--metric rmse --patience 2", "--metric rmse does not apply"));
  EXPECT_TRUE(fails(train + "--class-weights 1,2,3", "3 class weights, but the model has 2"));
  EXPECT_TRUE(fails(train + "--class-weights 0,1", "above 0"));
  EXPECT_TRUE(fails(train + "--warmup 5 --schedule one-cycle", "warm-up of its own"));
  EXPECT_TRUE(fails(train + "--freeze-except 'head.*'", "no parameter's name matches 'head.*'"));
}

TEST_F(Choosing, FineTunesACheckpointWithANewHeadAndAFrozenRest) {
  output_of(train + "--epochs 2 --out first");
  write_table("three.csv", 90, [](double a, double, double) { return a < -0.3 ? "low" : a < 0.3 ? "middle" : "top"; });
  const std::string tune = "yoke train first --data three.csv --freeze-except '3.*' --resume --out second --epochs ";
  EXPECT_THAT(output_of(tune + "1"), HasSubstr("starts afresh"));
  output_of(tune + "2");
  Checkpoint second = read_checkpoint(path("second"));
  EXPECT_THAT(second.preprocessing.classes(), testing::ElementsAre("low", "middle", "top"));
  EXPECT_EQ(second.run->state.optimizer.size(), 4);
  StateDict first = weights("first");
  for (StateDict* tensors : {&first, &second.weights})
    std::erase_if(*tensors, [](const auto& named) { return named.first[0] == '3'; });
  EXPECT_TRUE(near(second.weights, first, 1e-7));

  // With the same classes the head stays.
  output_of("yoke train first --data noisy.csv --epochs 1 --lr 0 --freeze '1.*' --out same");
  EXPECT_TRUE(near(weights("same"), weights("first"), 1e-7));
  EXPECT_TRUE(fails("yoke train first --data noisy.csv --init same", "leave one out"));
}

TEST_F(Choosing, ReportsCurvesScoresAndPlacement) {
  output_of(train + "--epochs 6 --keep best --report report.html");
  const std::string page = contents(path("report.html"));
  for (const char* part :
       {"had the best validation loss", "validation AUC", "Confusion matrix", "<td>yes</td>", "What ran where", "cpu0"})
    EXPECT_THAT(page, HasSubstr(part));
  EXPECT_THAT(page, HasSubstr(">best</text>"));

  output_of(train + "--epochs 2 --out m");
  output_of(train + "--epochs 4 --out m --resume --report later.html");
  EXPECT_THAT(contents(path("later.html")), HasSubstr("the curves start after epoch 2"));
  EXPECT_TRUE(fails(train + "--report noisy.csv", "noisy.csv"));
}

}  // namespace
}  // namespace yoke::test
