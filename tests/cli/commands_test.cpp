#include <regex>

#include "cli/workspace.hpp"
#include "support/values.hpp"
#include "yoke/data/formats/npy.hpp"
#include "yoke/training/checkpoint.hpp"
#include "yoke/training/safetensors.hpp"

namespace yoke::test {
namespace {

using testing::HasSubstr;
using Commands = Workspace;

constexpr auto train_fruit = "yoke train model.json --data fruit.csv --batch 5 --epochs 20 --lr 0.02 --out m";
constexpr auto image_model = R"({"input": [3, 8, 8], "layers": [{"type": "flatten"}, {"type": "dense", "units": 3}]})";

Json column(const Json& rows, const char* key) {
  Json values = Json::array();
  for (const Json& row : rows) values.push_back(row.at(key));
  return values;
}

TEST_F(Commands, TrainReportsEveryKey) {
  const Json report = json_of(
      "yoke train model.json --data fruit.csv --test fruit.csv --validation 0.17 --epochs 2 --batch 6 --grain layer "
      "--shards 4,2");
  EXPECT_EQ(column(report.at("epochs"), "epoch"), Json({0, 1}));
  for (const char* key : {"loss", "accuracy", "seconds"}) EXPECT_TRUE(report["epochs"][1].at(key).is_number()) << key;
  EXPECT_EQ(report["epochs"][0].at("validation").at("samples"), 3);
  EXPECT_EQ(report.at("samples"), 15);
  EXPECT_EQ(report.at("steps"), 6);
  EXPECT_GT(report.at("startup_seconds"), 0);
  EXPECT_GT(report.at("train_seconds"), 0);
  EXPECT_GT(report.at("tasks").at("cpu").get<int>() + report["tasks"].at("cuda").get<int>(), 6 * 2 * 5);
  EXPECT_TRUE(report.at("bytes_moved").is_number());
  EXPECT_EQ(report.at("plan").at("grain"), "layer");
  EXPECT_EQ(report["plan"].at("shards"), Json({4, 2}));
  EXPECT_EQ(report.at("test").at("samples"), 18);
  EXPECT_EQ(report.at("emulated"), false);
}

TEST_F(Commands, TrainPrintsPlainLinesAndTheFlagsThatRepeatItsPlan) {
  const std::string train = "yoke train model.json --data fruit.csv --test fruit.csv --epochs 2 --batch 8";
  const Outcome outcome = run("YOKE_EMULATE=1,2 YOKE_SHARDS=5@cpu0,3@cpu1 " + train);
  EXPECT_THAT(outcome.err, HasSubstr("nothing will be saved"));
  EXPECT_EQ(outcome.out.find_first_of("\r\033"), std::string::npos);
  for (const char* part : {"18 training samples of shape [4], 3 classes", "scale: standard", "\nepoch 2/2: loss ",
                           "\ntest: loss ", "on emulated devices"})
    EXPECT_THAT(outcome.out, HasSubstr(part));

  const std::string flags = outcome.out.substr(outcome.out.rfind(" --grain"));
  const Json again = json_of("YOKE_EMULATE=1,2 YOKE_SHARDS=1 " + train + flags.substr(0, flags.size() - 1));
  EXPECT_EQ(again["plan"]["shards"], Json({5, 3})) << "a flag wins over a variable";
  EXPECT_EQ(again["emulated"], true);
  EXPECT_GT(again["bytes_moved"], 0);
}

TEST_F(Commands, TrainDrawsABarOnATerminal) {
  // `script` gives the run a terminal. The epoch is long, so that the signal comes while its bar is on the screen.
  const Outcome outcome = run(R"sh(
    line='echo $$ >pid; exec yoke train model.json --data synthetic:4000000 --epochs 100000 --batch 1'
    TERM=xterm script -qefc "$line" screen >/dev/null &
    until grep -qs ' left' screen || ! kill -0 $!; do sleep 0.05; done
    kill -INT "$(<pid)"; wait $!)sh");
  EXPECT_EQ(outcome.status, 130) << outcome.err;
  const std::string screen = contents(path("screen"));
  EXPECT_THAT(screen, testing::ContainsRegex("\repoch [0-9]+/100000 \\[=* *\\] +[0-9]+%, [0-9]+ samples/s, .* left"));
  EXPECT_THAT(screen, HasSubstr("\r\033[Kstopped in epoch"));
}

TEST_F(Commands, BadUsageEndsWithStatus2AndTheCause) {
  output_of(train_fruit);
  const std::string train = "yoke train model.json --data fruit.csv ";
  const std::pair<std::string, std::string> cases[] = {
      {"yoke", "name a command"},
      {"yoke trian", "did you mean 'train'"},
      {"yoke train", "MODEL is required"},
      {"yoke train model.json", "--data is required"},
      {"yoke train none.json --data fruit.csv", "none.json"},
      {train + "more", "'more' is one argument too many"},
      {train + "--epoch 3", "did you mean '--epochs'"},
      {train + "--epochs 0", "--epochs takes a whole number from 1"},
      {train + "--epochs 1.5", "not '1.5'"},
      {train + "--epochs 1 --epochs 2", "--epochs"},
      {train + "--seed -1", "--seed takes"},
      {train + "--lr nan", "--lr takes"},
      {train + "--out ''", "--out needs a value"},
      {train + "--out --resume", "--out needs a value"},
      {train + "--optimizer lion", "sgd, adagrad, adam or adamw"},
      {train + "--momentum 0", "--momentum applies only"},
      {train + "--optimizer sgd --eps 1e-4", "eps does not apply"},
      {train + "--augment rotate", "--augment takes"},
      {train + "--augment flip", "needs images"},
      {train + "--split test", "--split"},
      {train + "--test-labels fruit.csv", "needs --test"},
      {train + "--grain fine", "'fine'"},
      {train + "--shards 3,3", "add up to 6"},
      {train + "--resume", "--resume needs --out"},
      {train + "--out m --resume --overwrite", "exclude each other"},
      {train + "--out m", "--overwrite"},
      {train + "--out .", "is a folder"},
      {"yoke eval m", "--data is required"},
      {"yoke eval m --data fruit.csv --lr 1", "eval has no option --lr"},
      {"yoke eval m --data fruit.csv --scale none", "only to bare weights"},
      {"yoke eval model.json --data fruit.csv", "is JSON"},
      {"yoke predict m", "INPUT is required"},
      {"yoke predict m fruit.csv none.csv", "none.csv"},
      {"yoke predict m fruit.csv --invert", "pixels"},
      {"yoke predict m fruit.csv --out m", "would replace m"},
      {"yoke devices --batch 3", "no option --batch"},
  };
  for (const auto& [line, cause] : cases) EXPECT_TRUE(fails(line, cause));
  EXPECT_EQ(run(train + "--json --lr x").out, "");
}

TEST_F(Commands, EndWithAnErrorWhenMemoryRunsOut) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer cannot start under a ulimit";
#endif
  // The weights take 400 MB, and so do their gradient and each of Adam's two moments.
  folder.write("wide.json", R"({"input": [10000], "layers": [{"type": "dense", "units": 10000}]})");
  for (const std::string kilobytes : {"700000", "1700000"}) {
    EXPECT_TRUE(fails("ulimit -d " + kilobytes +
                          "; OMP_NUM_THREADS=1 STARPU_NCUDA=0 STARPU_NCPU=1 timeout 60 "
                          "yoke train wide.json --data synthetic:4 --epochs 1",
                      "out of memory", 1));
  }
}

TEST_F(Commands, HelpHasExamplesAndTheManualHasEveryFlag) {
  const std::string manual = contents(source_path("docs/reference/cli.md"));
  const std::regex flag("--[a-z-]+");
  for (const std::string command : {"train", "search", "eval", "predict", "data", "devices", "calibrate"}) {
    const std::string help = output_of("yoke " + command + " --help");
    EXPECT_THAT(help, HasSubstr("Examples:\n  yoke " + command));
    for (std::sregex_iterator found(help.begin(), help.end(), flag), end; found != end; ++found)
      EXPECT_NE(manual.find(found->str()), std::string::npos) << found->str();
  }
}

TEST_F(Commands, EvalMapsClassesByNameAndPredictKeepsItsOrder) {
  folder.write("images.json", image_model);
  int channel = 0;
  for (const std::string colour : {"red", "green", "blue"}) write_images("photos/train/" + colour, channel++, 4);
  write_images("photos/test/red", 0, 2);
  write_images("photos/test/green", 1, 1);
  const Json trained = json_of("yoke train images.json --data photos --lr 0.01 --epochs 30 --out m");
  const Json scores = json_of("yoke eval m --data photos");
  EXPECT_EQ(scores.at("classes"), Json({"blue", "green", "red"}));
  EXPECT_EQ(scores.at("confusion"), Json({{0, 0, 0}, {0, 1, 0}, {0, 0, 2}}));
  EXPECT_EQ(scores.at("accuracy"), 1);
  EXPECT_TRUE(scores.at("rmse").is_null());
  EXPECT_NEAR(scores.at("loss"), trained["test"]["loss"], 1e-5);
  EXPECT_THAT(output_of("yoke eval m --data photos"), testing::ContainsRegex("2 red +0  0  2 +2  100.0%"));

  const Json predictions =
      json_of("yoke predict m photos/test/red/1.png photos/test/green photos/train/blue/0.png").at("predictions");
  EXPECT_EQ(column(predictions, "input"),
            Json({"photos/test/red/1.png", "photos/test/green/0.png", "photos/train/blue/0.png"}));
  EXPECT_EQ(column(predictions, "class"), Json({"red", "green", "blue"}));
  EXPECT_EQ(column(predictions, "index"), Json({2, 1, 0}));
  EXPECT_TRUE(predictions[0].at("row").is_null());
  EXPECT_GT(predictions[0].at("probability"), 0.9);
  EXPECT_NE(json_of("yoke predict m photos/test/red/1.png --invert")["predictions"][0]["class"], "red");
  EXPECT_THAT(output_of("predict m photos/test/red/1.png photos/test/green/0.png"),
              testing::ContainsRegex("1.png: red .*0.png: green "));
}

TEST_F(Commands, PredictMatchesColumnsByName) {
  output_of(train_fruit);
  folder.write("new.csv", "skin,length,weight\nhairy,6,70\nsmooth,20,118\n");
  const Json predictions = json_of("yoke predict m new.csv")["predictions"];
  EXPECT_EQ(column(predictions, "class"), Json({"kiwi", "banana"}));
  EXPECT_EQ(column(predictions, "row"), Json({0, 1}));
  EXPECT_THAT(output_of("yoke predict m new.csv"), testing::StartsWith("new.csv:0\tkiwi\t"));
  EXPECT_THAT(output_of("predict m 70,6,hairy"), HasSubstr("kiwi"));
  EXPECT_TRUE(fails("yoke predict m new.csv --out /dev/full", "No space left", 1));
  EXPECT_TRUE(fails("yoke predict m new.csv >/dev/full", "could not write", 1));
}

TEST_F(Commands, RegressionSpeaksInTheTargetsUnits) {
  folder.write("line.json", R"({"input": [1], "layers": [{"type": "dense", "units": 1}], "loss": "mse"})");
  folder.write("houses.csv", "area,target\n50,150000\n70,210000\n90,270000\n110,330000\n");
  folder.write("sold.csv", "area,target\n60,183000\n100,296000\n");
  const Json report = json_of("yoke train line.json --data houses.csv --optimizer sgd --lr 0.4 --epochs 12 --out m");
  EXPECT_TRUE(report["epochs"][0].at("accuracy").is_null());
  const Json scores = json_of("yoke eval m --data sold.csv");
  EXPECT_NEAR(scores.at("mae"), 3500, 1);
  EXPECT_NEAR(scores.at("rmse"), std::sqrt((9e6 + 16e6) / 2), 1);
  EXPECT_TRUE(scores.at("accuracy").is_null() && scores.at("confusion").is_null());
  const Json prediction = json_of("yoke predict m sold.csv")["predictions"][0];
  EXPECT_NEAR(prediction.at("values").at(0), 180000, 1);
  EXPECT_TRUE(prediction.at("class").is_null() && prediction.at("probability").is_null());
}

TEST_F(Commands, BceGivesOneOfTwoClassesOrSeveralLabels) {
  const std::string model = R"({"input": [2], "loss": "bce", "layers": [{"type": "dense", "units": )";
  folder.write("one.json", model + "1}]}");
  folder.write("two.json", model + "2}]}");
  folder.write("days.csv", "temp,rain,hot,wet,go\n30,9,1,1,no\n30,0,1,0,yes\n5,9,0,1,no\n5,0,0,0,yes\n");
  const std::string train = " --data days.csv --lr 0.3 --epochs 20 ";
  output_of("yoke train one.json" + train + "--label-column go --ignore-columns hot,wet --out one");
  EXPECT_EQ(json_of("yoke eval one --data days.csv")["confusion"], Json({{2, 0}, {0, 2}}));
  EXPECT_EQ(column(json_of("yoke predict one days.csv")["predictions"], "class"), Json({"no", "yes", "no", "yes"}));
  output_of("yoke train two.json" + train + "--label-column hot,wet --ignore-columns go --out two");
  EXPECT_EQ(column(json_of("yoke predict two days.csv")["predictions"], "labels"),
            Json::parse(R"([["hot", "wet"], ["hot"], ["wet"], []])"));
}

TEST_F(Commands, BareWeightsNeedTheirModelFile) {
  const std::string fixtures = source_path("tests/fixtures/weights");
  output_of("cp '" + fixtures + "'/residual.* '" + fixtures + "'/convolutional.json .");
  const auto samples = read_weights(path("residual.samples.safetensors"));
  // So many copies that the planner runs them, between two inputs that a Predictor runs.
  const Array &x = samples.at("x"), many(DType::f32, x.shape().sample().batched(1200));
  for (Index n = 0; n < 1200; n += 3) std::ranges::copy(x.bytes(), many.rows(n, 3).bytes().begin());
  const auto write_npy = [&](const char* name, const Array& array) {
    const std::string elements(reinterpret_cast<const char*>(array.bytes().data()), array.bytes().size());
    folder.write(name, detail::npy_header(array.dtype(), array.shape()) + elements);
  };
  write_npy("x.npy", x);
  write_npy("many.npy", many);
  write_npy("bytes.npy", Array(DType::u8, x.shape()));

  const std::string predict = "yoke predict residual.f32.safetensors ";
  output_of(predict + "--model residual.json x.npy many.npy x.npy --out y.npy");
  const Array y = load_inputs({path("y.npy")}, Preprocessing(ModelSpec{{3}, 3})).data.features;
  ASSERT_EQ(y.shape(), (Shape{1206, 3}));
  for (Index n = 0; n < 1206; n += 3) ASSERT_TRUE(near(values_of(y.rows(n, 3)), values_of(samples.at("y.f32")), 1e-5));

  EXPECT_TRUE(fails(predict + "x.npy", "--model"));
  EXPECT_TRUE(fails(predict + "--model convolutional.json synthetic:1", "0.weight is missing"));
  EXPECT_TRUE(fails(predict + "--model convolutional.json synthetic:1", "0.layers.0.bias is unexpected"));
  EXPECT_TRUE(fails(predict + "--model residual.json bytes.npy", "--scale"));
  EXPECT_EQ(json_of(predict + "--model residual.json bytes.npy --scale pixels")["predictions"].size(), 3);

  output_of("yoke train residual.json --data synthetic:8 --init residual.f32.safetensors --lr 0 --epochs 1 --out m");
  EXPECT_EQ(values_of(read_weights(path("m")).at("3.weight")),
            values_of(read_weights(path("residual.f32.safetensors")).at("3.weight")));
  EXPECT_TRUE(fails("yoke train model.json --data fruit.csv --init m", "m: the weights do not match"));
}

TEST_F(Commands, DataDescribesAndDraws) {
  folder.write("table.csv", "a,b,label\n1,2,x\n3,4,y\n5,9,y\n");
  EXPECT_EQ(json_of("yoke data table.csv"), Json::parse(R"({"format": "csv", "samples": 3, "shape": [2],
      "classes": ["x", "y"], "class_counts": [1, 2], "mean": 4})"));
  EXPECT_EQ(json_of("yoke data table.csv --ignore-columns a")["mean"], 5);
  write_images("photos", 0, 2);
  EXPECT_TRUE(json_of("yoke data photos --preview grid.png").at("classes").is_null());
  EXPECT_THAT(contents(path("grid.png")), testing::StartsWith("\x89PNG"));
}

TEST_F(Commands, DevicesListsWorkersMemoriesAndLinks) {
  const Json devices = json_of("YOKE_EMULATE=1,4 yoke devices");
  EXPECT_EQ(column(devices.at("workers"), "slowdown"), Json({1, 4}));
  EXPECT_EQ(column(devices.at("links"), "from"), Json({0, 1}));
  EXPECT_GT(devices["links"][0].at("megabytes_per_second"), 0);
  EXPECT_GT(devices.at("memories").at(1).at("bytes"), 0);
  EXPECT_GE(devices.at("topology").at("cores"), 1);
  EXPECT_EQ(devices.at("emulated"), true);
  EXPECT_THAT(output_of("STARPU_NCUDA=0 yoke devices"), HasSubstr("no CUDA worker: STARPU_NCUDA is 0"));
}

TEST_F(Commands, CalibrateKeepsItsTimingsUntilReset) {
  const auto probes = [&](const std::string& line) {
    const Outcome outcome =
        run("YOKE_CACHE=cache YOKE_STATS=1 STARPU_NCUDA=0 yoke " + line + " --batch 8 --shards 1 --grain step");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.err.find("calibration") != std::string::npos;
  };
  EXPECT_TRUE(probes("calibrate model.json"));
  EXPECT_FALSE(probes("train model.json --data fruit.csv --limit 16 --epochs 1"));
  EXPECT_TRUE(probes("calibrate model.json --reset"));

  const std::string forced = "yoke calibrate model.json --reset --grain layer --shards 2";
  const Json plan = json_of("YOKE_CACHE=cache " + forced).at("plan");
  EXPECT_EQ(plan.at("shards"), Json({16, 16}));
  EXPECT_EQ(plan.at("measured"), false);
  EXPECT_THAT(output_of("YOKE_CACHE=cache " + forced), HasSubstr("predicted"));
}

}  // namespace
}  // namespace yoke::test
