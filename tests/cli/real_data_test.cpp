// Data as people have it, from the files to a trained model and its predictions.

#include <functional>

#include <fmt/core.h>

#include "cli/workspace.hpp"
#include "data/writers.hpp"
#include "yoke/training/checkpoint.hpp"

namespace yoke::test {
namespace {

using testing::HasSubstr;

class RealData : public Workspace {
 protected:
  RealData() { model("open.json", ""); }

  /// One hidden layer, and an input and outputs that are left to the data.
  void model(const std::string& name, const std::string& last, const std::string& loss = "cross_entropy") const {
    folder.write(name,
                 fmt::format(R"({{"loss": "{}", "layers": [{{"type": "flatten"}}, {{"type": "dense", "units": 12}},
        {{"type": "tanh"}}, {{"type": "dense"}}{}]}})",
                             loss, last.empty() ? "" : R"(, {"type": ")" + last + "\"}"));
  }

  void table(const std::string& name, const std::string& header, int rows,
             const std::function<std::string(int)>& row) const {
    std::string text = header + "\n";
    for (int n = 0; n < rows; ++n) text += row(n) + "\n";
    folder.write(name, text);
  }

  Json last_epoch(const std::string& flags) const {
    return json_of("yoke train --lr 0.03 --batch 16 --shards 1 " + flags)["epochs"].back();
  }
};

TEST_F(RealData, SecondsWithinAMinuteAreLearnt) {
  table("t.csv", "at,label", 96,
        [](int n) { return fmt::format("{},{}", 1'750'000'000 + n % 2 * 25 + n % 11, n % 2); });
  EXPECT_EQ(last_epoch("open.json --data t.csv")["accuracy"], 1);
}

TEST_F(RealData, AFinalSigmoidIsAppliedOnce) {
  model("squashed.json", "sigmoid", "bce");
  model("plain.json", "", "bce");
  table("t.csv", "x,label", 64, [](int n) { return fmt::format("{},{}", n, n < 32 ? "cold" : "warm"); });
  EXPECT_NEAR(last_epoch("squashed.json --data t.csv --out s")["loss"],
              last_epoch("plain.json --data t.csv --out p")["loss"], 1e-5);
  EXPECT_EQ(json_of("yoke eval s --data t.csv")["confusion"], json_of("yoke eval p --data t.csv")["confusion"]);
  const Json first = json_of("yoke predict s t.csv")["predictions"][0];
  EXPECT_EQ(first["class"], "cold");
  EXPECT_NEAR(first["probability"], json_of("yoke predict p t.csv")["predictions"][0]["probability"], 1e-5);
}

TEST_F(RealData, ARowWhoseOutputsOverflowIsNamed) {
  folder.write("sum.json", R"({"loss": "mse", "layers": [{"type": "dense"}]})");
  table("t.csv", "x,y", 64, [](int n) { return fmt::format("{},{}", n / 64.0, n / 16.0 + 0.01); });
  output_of("yoke train sum.json --data t.csv --lr 0.3 --batch 16 --epochs 20 --scale none --out m");
  table("new.csv", "x", 100, [](int n) { return n == 70 ? "3e38" : "0.5"; });
  EXPECT_TRUE(fails("yoke predict m new.csv", "sample 70 of new.csv are not finite", 1));
}

TEST_F(RealData, ABoundedLastLayerCoversEveryTarget) {
  table("t.csv", "x,target", 64, [](int n) { return fmt::format("{},{}", n, 90'000 + 1000 * n); });
  for (const std::string last : {"relu", "sigmoid"}) {
    model("m.json", last, "mse");
    last_epoch("m.json --data t.csv --epochs 40 --overwrite --out m");
    EXPECT_LT(json_of("yoke eval m --data t.csv")["rmse"], 4000) << last << ": the targets' deviation is 18,000";
  }
}

TEST_F(RealData, InitKeepsColumnsAndClassesOrReplacesTheLastLayer) {
  table("old.csv", "a,b,label", 60, [](int n) { return fmt::format("{},{},{}", n % 3, 50 - n % 3 * 9, "pqr"[n % 3]); });
  table("some.csv", "b,a,label", 20,
        [](int n) { return fmt::format("{},{},{}", 41 - n % 2 * 9, 1 + n % 2, "qr"[n % 2]); });
  table("new.csv", "a,b,label", 20, [](int n) { return fmt::format("{},{},{}", n % 2, 50, "uv"[n % 2]); });
  last_epoch("open.json --data old.csv --out old");
  const std::string tune = "yoke train open.json --init old --lr 0 --epochs 1 ";
  EXPECT_EQ(json_of(tune + "--data some.csv")["epochs"][0]["accuracy"], 1);

  EXPECT_THAT(output_of(tune + "--data new.csv --out new"), HasSubstr("layer 3 (dense) starts afresh"));
  const StateDict before = read_weights(path("old")), after = read_weights(path("new"));
  EXPECT_TRUE(std::ranges::equal(after.at("1.weight").bytes(), before.at("1.weight").bytes()));
  EXPECT_EQ(after.at("3.weight").shape(), (Shape{2, 12}));
  EXPECT_EQ(json_of("yoke train open.json --out new --resume --epochs 2")["steps"], 1);
}

TEST_F(RealData, OneClassIsNotEnough) {
  write_images("photos/only", 0, 3);
  EXPECT_TRUE(fails("yoke train open.json --data photos", "the one class 'only'"));
}

TEST_F(RealData, ValidatesOnAPartOrAPath) {
  output_of("mkdir set; cp fruit.csv set/train.csv; head -7 fruit.csv >set/val.csv; head -4 fruit.csv >few.csv");
  EXPECT_EQ(last_epoch("open.json --data set --epochs 1 --out m")["validation"]["samples"], 6);
  EXPECT_EQ(last_epoch("open.json --data set --epochs 1 --validation few.csv")["validation"]["samples"], 3);
  EXPECT_EQ(json_of("yoke eval m --data set")["samples"], 6);
}

TEST_F(RealData, PredictWritesATableThatKeepsIdsAndText) {
  folder.write("t.csv", "x,label\n1,=A1\n2,\"b,\tc\"\n");
  folder.write("new.csv", "x,CaseId\n2,007\nNA,@me\n1,7\n");
  last_epoch("open.json --data t.csv --out m");
  const Json predictions = json_of("yoke predict m new.csv --out o.csv")["predictions"];
  EXPECT_EQ(predictions[0]["id"], "007");
  const auto exact = [&](int row) { return fmt::format("{}", predictions[row]["probability"].get<double>()); };
  EXPECT_THAT(contents(path("o.csv")),
              testing::MatchesRegex("CaseId,prediction,'=A1,\"b,\tc\"\n007,\"b,\tc\",[-.e0-9]+," + exact(0) +
                                    "\n'@me,[^\n]+\n7,'=A1," + exact(2) + ",[-.e0-9]+\n"));
  EXPECT_EQ(output_of("yoke predict m new.csv | awk -F'\\t' '{ print NF }'"), "3\n3\n3\n");
  EXPECT_THAT(output_of("yoke predict m t.csv --out o.csv >/dev/null; cut -d, -f1 o.csv"),
              testing::StartsWith("row\n0\n1\n"));
  EXPECT_TRUE(fails("yoke predict m new.csv --out o.xlsx", ".csv"));
}

TEST_F(RealData, ArraysFeedSeveralInputsAndTargetsOfAnyShape) {
  // A sample's class is in its 'facts' alone, and its mask is where its 'photo' is bright.
  constexpr Index count = 32, side = 28;
  Numbers photos, masks, facts, classes;
  for (Index n = 0; n < count; ++n) {
    for (const double value : random_values(side * side, n)) photos.push_back(255 * masks.emplace_back(value > 0));
    facts.insert(facts.end(), {5000 + 100 * classes.emplace_back(n % 2), 1});
  }
  const std::string photo = npy("(32, 28, 28)", photos, "|u1");
  folder.write("two.npz", npz({{"facts", npy("(32, 2)", facts)}, {"photo", photo}, {"y", npy("(32,)", classes)}}));
  folder.write("two.json", R"({"inputs": {"photo": [1, 28, 28], "facts": [2]}, "layers": [
      {"type": "global_avg_pool2d", "from": "photo"}, {"type": "flatten", "name": "seen"},
      {"type": "concat", "from": ["seen", "facts"]}, {"type": "dense"}]})");
  last_epoch("two.json --data two.npz --epochs 30 --out two");
  EXPECT_EQ(json_of("yoke eval two --data two.npz")["accuracy"], 1);
  EXPECT_EQ(json_of("yoke predict two two.npz")["predictions"][1]["class"], "1");

  folder.write("copy.npz", npz({{"x", photo}, {"y", photo}}));
  last_epoch("'" + source_path("examples/models/unet.json").string() + "' --data copy.npz --epochs 25 --out unet");
  EXPECT_LT(json_of("yoke eval unet --data copy.npz")["rmse"], 40) << "the targets' deviation is 127";

  folder.write("masks.npz", npz({{"x", photo}, {"y", npy("(32, 28, 28)", masks, "|u1")}}));
  folder.write("pixels.json", R"({"layers": [{"type": "conv2d", "filters": 2, "kernel": 1}]})");
  last_epoch("pixels.json --data masks.npz --epochs 50 --out pixels");
  const Index bright = std::ranges::count(masks, 1);
  EXPECT_EQ(json_of("yoke eval pixels --data masks.npz")["confusion"],
            Json({{std::ssize(masks) - bright, 0}, {0, bright}}));
  EXPECT_EQ(json_of("yoke predict pixels masks.npz")["predictions"][0]["values"],
            Json(Numbers(masks.begin(), masks.begin() + side * side)));
}

TEST_F(RealData, MemoryFollowsTheJob) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer holds on to freed memory";
#endif
  const auto peak_of = [&](const std::string& line) { return peak_megabytes("STARPU_NCUDA=0 STARPU_NCPU=1 " + line); };
  const double idle = peak_of("yoke train model.json --data fruit.csv --epochs 1");
  // As one-hot features, these would take 320 MB.
  table("kinds.csv", "kind,x,label", 20'000, [](int n) { return fmt::format("k{},{}.5,{}", n % 2000, n, n % 2); });
  EXPECT_LT(peak_of("yoke train open.json --data kinds.csv --epochs 1 --batch 128 --validation 0.1") - idle, 100);

  // The outputs alone would take 400 MB.
  folder.write("wide.json", R"({"input": [1], "layers": [{"type": "dense", "units": 5000}]})");
  table("rows.csv", "x,label", 20'000, [](int n) { return fmt::format("{},{}", n, n % 5000); });
  output_of("yoke train wide.json --data rows.csv --limit 64 --epochs 1 --out m 2>/dev/null");
  for (const char* line : {"yoke predict m rows.csv --json", "yoke eval m --data rows.csv"})
    EXPECT_LT(peak_of(line) - idle, 200) << line;
}

}  // namespace
}  // namespace yoke::test
