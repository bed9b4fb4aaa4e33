#include <cmath>
#include <fstream>
#include <set>

#include <sys/resource.h>
#include <unistd.h>

#include "data/folder.hpp"

namespace yoke::test {
namespace {

std::string tuple(const Shape& shape) {
  std::string text = "(";
  for (const Index extent : shape) text += std::to_string(extent) + ",";
  return text + ")";
}

File arrays(const Shape& shape, const Numbers& x, const Numbers& y, const std::string& type = "<f8") {
  return File(npz({{"x", npy(tuple(shape), x, type)}, {"y", npy(tuple({std::ssize(y)}), y, "<f8")}}));
}

Dataset fitted(const Shape& sample, const Shape& input, std::optional<Layout> layout = {}) {
  const File file = arrays(sample.batched(1), counting(sample.size()), {0});
  return load_training(file.source({.layout = layout}), {.input = input, .outputs = 2}).train;
}

TEST(Shapes, AreOnlyFlattenedUnflattenedOrTransposed) {
  const std::vector<std::array<Shape, 2>> kept{{Shape{2, 3}, {6}},          {Shape{6}, {1, 2, 3}},
                                               {Shape{2, 3}, {1, 2, 3}},    {Shape{2, 3, 1}, {2, 3}},
                                               {Shape{2, 2, 2}, {2, 2, 2}}, {Shape{}, {1}}};
  for (const auto& [sample, input] : kept) {
    const Array features = fitted(sample, input).features;
    EXPECT_EQ(features.shape(), input.batched(1));
    EXPECT_EQ(values_of(features), counting(sample.size()));
  }
  EXPECT_EQ(fitted({5, 3}, {-1, 3}).features.shape(), (Shape{1, 5, 3}));
  EXPECT_EQ(fitted({5}, {-1, 1}).features.shape(), (Shape{1, 5, 1}));
  const Numbers planes{0, 2, 4, 6, 1, 3, 5, 7};
  EXPECT_EQ(values_of(fitted({1, 4, 2}, {2, 1, 4}).features), planes);
  EXPECT_EQ(values_of(fitted({2, 2, 2}, {2, 2, 2}, Layout::hwc).features), planes);
  EXPECT_EQ(values_of(fitted({8}, {2, 2, 2}, Layout::hwc).features), planes);

  const std::vector<std::array<Shape, 2>> refused{{Shape{2, 6}, {3, 4}},
                                                  {Shape{2, 3}, {3, 2}},
                                                  {Shape{4, 3}, {3, 2, 2}},
                                                  {Shape{5, 2}, {-1, 1}},
                                                  {Shape{3, 2}, {-1, 3}}};
  for (const auto& shapes : refused) {
    EXPECT_THAT([&] { fitted(shapes[0], shapes[1]); }, throws(to_string(shapes[0]), to_string(shapes[1])));
  }
  EXPECT_THAT([] { fitted({1, 4, 2}, {2, 1, 4}, Layout::chw); }, throws("channels first"));
}

TEST(Shapes, PicturesReachAFlatModelInTheOrderItWasTrainedOn) {
  const File file = arrays({1, 5, 2, 3}, counting(30), {0}, "|u1");
  const TrainingData data = load_training(file.source(), {.input = {30}, .outputs = 2});
  EXPECT_EQ(scaled(load_inputs(File(png(5, 2, rgb, counting(30))).source(), data.preprocessing).data),
            scaled(data.train));
}

TEST(Sequences, AreStandardisedOverTheirValidSteps) {
  const auto sequences = [](const Numbers& lengths) {
    return File(npz({{"x", npy("(2, 3, 1)", {1, NAN, 99, 1, 3, 3})},
                     {"y", npy("(2,)", {0, 1})},
                     {"lengths", npy("(2,)", lengths, "<i8")}}));
  };
  const ModelSpec model{.input = {-1, 1}, .outputs = 2};
  const Dataset data = load_training(sequences({1, 3}).source(), model, {.scale = Scale::standard}).train;
  EXPECT_EQ(values_of(data.lengths), (Numbers{1, 3}));
  EXPECT_THAT(scaled(data), near({-1, -2, 97, -1, 1, 1}));
  EXPECT_THAT([&] { load_training(sequences({1, 4}).source(), model); }, throws("sample 1", "length 4"));
  EXPECT_THAT([&] { load_training(sequences({2, 3}).source(), model); }, throws("sample 0", "NaN"));
  EXPECT_THAT([&] { load_training(sequences({1, 3}).source(), {.input = {3}, .outputs = 2}); }, throws("lengths"));
}

TEST(Classes, WholeNumbersAreOutputsAndShiftOnlyToFit) {
  const File file = arrays({2, 1}, {0, 0}, {1, 3});
  const TrainingData four = load_training(file.source(), {.input = {1}, .outputs = 4});
  EXPECT_EQ(values_of(four.train.targets), (Numbers{1, 3}));
  const TrainingData three = load_training(file.source(), {.input = {1}, .outputs = 3});
  EXPECT_EQ(values_of(three.train.targets), (Numbers{0, 2}));
  const Preprocessing stored = Preprocessing::from_json(three.preprocessing.to_json());
  EXPECT_EQ(stored.classes(), (Names{"1", "2", "3"}));
  EXPECT_EQ(values_of(load_labelled(arrays({1, 1}, {0}, {2}).source(), stored).data.targets), Numbers{1});
  EXPECT_THAT([&] { load_labelled(arrays({1, 1}, {0}, {0}).source(), stored); }, throws("unknown class '0'"));
}

TEST(Classes, FollowTheModelFileAndTheTask) {
  const File file("a,label\n1,no\n2,yes\n");
  const auto targets = [&](const ModelSpec& model) {
    return values_of(load_training(file.source(), model).train.targets);
  };
  EXPECT_EQ(targets({.input = {1}, .outputs = 3, .classes = {"yes", "maybe", "no"}}), (Numbers{2, 0}));
  EXPECT_EQ(targets({.input = {1}, .outputs = 1, .task = TargetKind::multilabel}), (Numbers{0, 1}));
  EXPECT_EQ(targets({.input = {1}, .outputs = 2, .task = TargetKind::multilabel}), (Numbers{1, 0, 0, 1}));
  EXPECT_THAT([&] { targets({.input = {1}, .outputs = 2, .task = TargetKind::regress}); }, throws("line 2", "'no'"));
  EXPECT_THAT([&] { targets({.input = {1}, .outputs = 2, .classes = {"yes", "nope"}}); }, throws("unknown class 'no'"));
  const ModelSpec flag{.input = {1}, .outputs = 1, .task = TargetKind::multilabel};
  EXPECT_THAT([&] { load_training(arrays({1, 1}, {0}, {2}).source(), flag); }, throws("from 0 to 1"));
}

TEST(Scaling, FollowsTheDataTheOptionAndTheModelFile) {
  struct Case {
    std::string type;
    Scale scale;
    std::string preprocess;
    Numbers expected;
  };
  using enum Scale;
  const std::vector<Case> cases{
      {"|u1", automatic, "", {0, 0.2, 0.4, 0.2}},
      {"|i1", automatic, "", {0, 51.0 / 127, 102.0 / 127, 51.0 / 127}},
      {"<f4", automatic, "", {-1, 0, 1, 0}},
      {"<f4", none, "", {0, 51, 102, 51}},
      {"<i4", automatic, "", {-1, 0, 1, 0}},
      {"<f4", pixels, "", {0, 0.2, 0.4, 0.2}},
      {"|u1", standard, R"({"invert": true})", {1, 0, -1, 0}},
      {"|u1", none, R"({"scale": "pixels"})", {0, 51, 102, 51}},
      {"|u1", automatic, R"({"invert": true})", {1, 0.8, 0.6, 0.8}},
      {"|u1", automatic, R"({"scale": "pixels", "mean": [0.2, 0], "std": 0.1})", {-2, 2, 2, 2}},
  };
  for (const auto& [type, scale, preprocess, expected] : cases) {
    SCOPED_TRACE(type + preprocess);
    const File file = arrays({2, 2}, {0, 51, 102, 51}, {0, 1}, type);
    const TrainingData data =
        load_training(file.source(), {.input = {2}, .outputs = 2, .preprocess = preprocess}, {.scale = scale});
    EXPECT_THAT(scaled(data.train), near(expected));
    EXPECT_EQ(data.notes.warnings, Names{});
    const Preprocessing stored = Preprocessing::from_json(data.preprocessing.to_json());
    EXPECT_EQ(scaled(load_inputs(file.source(), stored).data), scaled(data.train));
    EXPECT_EQ(scaled(stored.samples(data.train.features)), scaled(data.train));
  }
  for (const auto& fault : std::vector<std::array<std::string, 2>>{{R"({"meen": 1})", "\"meen\""},
                                                                   {R"({"std": 0})", "above zero"},
                                                                   {R"({"mean": [1, 2, 3]})", "3 values"},
                                                                   {R"({"resize": "pad"})", "'stretch', 'crop'"},
                                                                   {R"({"invert": "yes"})", "\"invert\""}}) {
    EXPECT_THAT([&] { Preprocessing({.input = {2}, .outputs = 2, .preprocess = fault[0]}); }, throws(fault[1]));
  }
  EXPECT_THAT([] { Preprocessing::from_json(R"({"input": [2]})"); }, throws("\"outputs\" is missing"));
}

TEST(Scaling, TakesOnlyWideTablesOfBytesForPixels) {
  const auto scales = [](Index columns, const std::string& brightest) {
    std::string zeros;
    for (Index i = 1; i < columns; ++i) zeros += ",0";
    const File file("0," + brightest + zeros + "\n1,0" + zeros + "\n");
    return load_training(file.source({.label_columns = {"0"}}), {.input = {columns}, .outputs = 2}).train.scaling.scale;
  };
  EXPECT_EQ(scales(64, "128"), Numbers{1.0 / 255});
  EXPECT_EQ(scales(63, "128").size(), 63);
  EXPECT_EQ(scales(64, "127").size(), 64);
  EXPECT_EQ(scales(64, "256").size(), 64);
}

TEST(Scaling, OfBareWeightsMustBeStatedExceptForFloats) {
  const ModelSpec model{.input = {2}, .outputs = 2};
  const File bytes = arrays({1, 2}, {0, 51}, {1}, "|u1");
  EXPECT_THAT([&] { load_inputs(bytes.source(), Preprocessing(model)); }, throws("--scale"));
  EXPECT_THAT([&] { load_inputs(bytes.source(), Preprocessing(model, Scale::standard)); }, throws("\"mean\""));
  EXPECT_THAT(scaled(load_labelled(bytes.source(), Preprocessing(model, Scale::pixels)).data), near({0, 0.2}));
  EXPECT_EQ(scaled(load_inputs(arrays({1, 2}, {0, 5}, {1}).source(), Preprocessing(model)).data), (Numbers{0, 5}));
  const Preprocessing unscaled(model, Scale::none);
  EXPECT_EQ(scaled(load_inputs(File("0,1\n1,0\n1,0\n").source(), unscaled).data), (Numbers{0, 1, 1, 0, 1, 0}));
  EXPECT_THAT([&] { load_labelled(File("a,b,label\n1,2,dog\n").source(), unscaled); }, throws("\"classes\""));
}

TEST(Regression, StandardisesOnlyTargetsFarFromUnitSize) {
  const ModelSpec model{.input = {1}, .outputs = 1, .task = TargetKind::regress};
  EXPECT_EQ(values_of(load_training(File("a,y\n1,0.5\n2,3\n").source(), model).train.targets), (Numbers{0.5, 3}));
  const TrainingData prices = load_training(File("a,y\n1,1000\n2,3000\n").source(), model);
  EXPECT_EQ(values_of(prices.train.targets), (Numbers{-1, 1}));
  const Preprocessing stored = Preprocessing::from_json(prices.preprocessing.to_json());
  EXPECT_EQ(values_of(stored.in_target_units(prices.train.targets)), (Numbers{1000, 3000}));
}

TEST(Validation, IsSeededStratifiedAndUnseenByTheScaling) {
  Numbers labels(100);
  std::fill(labels.begin() + 70, labels.begin() + 90, 1);
  std::fill(labels.begin() + 90, labels.end(), 2);
  const File file = arrays({100, 1}, counting(100), labels, "<i4");
  const auto load = [&](const LoadOptions& options) {
    return load_training(file.source(), {.input = {1}, .outputs = 3}, options);
  };
  const TrainingData data = load({.validation = 0.2, .seed = 5});
  const Numbers held = values_of(data.validation.targets);
  EXPECT_EQ((Counts{std::ranges::count(held, 0), std::ranges::count(held, 1), std::ranges::count(held, 2)}),
            (Counts{14, 4, 2}));
  std::multiset<double> all;
  for (const Dataset& part : {data.train, data.validation}) {
    for (Index n = 0; const double value : values_of(part.features)) {
      all.insert(value);
      EXPECT_EQ(values_of(part.targets)[n++], labels[value]);
    }
  }
  EXPECT_EQ(Numbers(all.begin(), all.end()), counting(100));
  double sum = 0;
  for (const double value : scaled(data.train)) sum += value;
  EXPECT_NEAR(sum, 0, 1e-9);
  EXPECT_EQ(data.validation.scaling.shift, data.train.scaling.shift);
  EXPECT_EQ(load({.validation = 0.2, .seed = 5}).fingerprint, data.fingerprint);
  EXPECT_NE(load({.validation = 0.2, .seed = 6}).fingerprint, data.fingerprint);

  const TrainingData limited = load({.limit = 80, .validation = 0.1});
  EXPECT_EQ(limited.train.size(), 72);
  EXPECT_THAT(limited.notes.warnings, mentions("no sample of class '2'"));
  EXPECT_THAT([&] { load({.validation = 0.001}); }, throws("none"));
  EXPECT_THAT([&] { load({.validation = 1}); }, throws("--validation"));
}

TEST(Synthetic, TakesTheModelsShape) {
  const TrainingData data =
      load_training({"synthetic:7"}, {.input = {2, 3, 4}, .outputs = 5, .task = TargetKind::multilabel});
  EXPECT_EQ(data.train.features.shape(), (Shape{7, 2, 3, 4}));
  EXPECT_EQ(data.train.targets.shape(), (Shape{7, 5}));
  EXPECT_THAT([] { load_training({"synthetic:7x"}, {.input = {2}, .outputs = 2}); }, throws("synthetic:7x"));
}

/// Lets the process grow by only 256 MiB, for as long as it lives.
class MemoryCap {
 public:
  MemoryCap() {
    getrlimit(RLIMIT_AS, &before_);
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    const rlimit capped{pages * sysconf(_SC_PAGESIZE) + (256 << 20), before_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_AS, &capped), 0);
  }
  ~MemoryCap() { setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

std::string repeated(const std::string& text, Index count) {
  std::string result;
  for (Index i = 0; i < count; ++i) result += text;
  return result;
}

TEST(Limits, AreEnforcedBeforeMemoryIsSpent) {
  std::string giant_jpeg = jpeg(1, 1, 1, {0});
  giant_jpeg.replace(giant_jpeg.find("\xff\xc0") + 5, 4, encoded(">u2", {60000, 60000}));
  std::string identifiers = "name,label\n";
  for (int i = 0; i <= 20001; ++i) identifiers += "n" + std::to_string(i / 2) + ",0\n";
  const std::string terabytes = npy_header("(1000000, 1000000)", "<f8");
  const std::vector<std::array<std::string, 2>> inputs{
      {terabytes, "8 TB"},
      {npz({{"x", terabytes}}), "8 TB"},
      {npy_header("(4294967296, 4294967296, 4294967296)", "<f8"), "TB"},
      {"\x93NUMPY\2" + encoded("<u1", {0, 255, 255, 255, 255}), "limit of 65536"},
      {repeated(gzip(repeated("0,0,0,0\n", 1 << 17)), 4000), "bomb"},
      {repeated(gzip(std::string(1 << 20, '\0')), 4000), "bomb"},
      {png(30000, 30000, rgb, {}), "200 megapixels"},
      {giant_jpeg, "200 megapixels"},
      {repeated(gzip(std::string(1 << 20, 'x')), 100), "limit of 32 MiB"},
      {repeated("1,", 600'000), "500000 columns"},
      {identifiers, "10000 categories"},
  };
  const MemoryCap cap;
  for (const auto& input : inputs) EXPECT_THAT([&] { summarize(File(input[0]).source()); }, throws(input[1]));
  EXPECT_THAT([] { Preprocessing::from_json(std::string(1'000'000, '[')); }, throws("nests deeper"));
}

TEST(Shapes, TheLayoutOfAFineTuningHoldsForItsTestAndForLaterRows) {
  const std::string x = npy("(2, 12)", counting(24), "|u1"), y = npy("(2,)", {0, 1});
  const File rows(npz({{"x_train", x}, {"y_train", y}, {"x_test", x}, {"y_test", y}}));
  const ModelSpec model{.input = {3, 2, 2}, .outputs = 2};
  const LoadOptions tuning{.earlier = stored(load_training(rows.source({.layout = Layout::chw}), model))};
  const TrainingData data = load_training(rows.source({.layout = Layout::hwc}), model, tuning);
  const Numbers planes = values_of(data.train.features);
  EXPECT_EQ(planes[1], 3);
  EXPECT_EQ(values_of(data.test.features), planes);
  EXPECT_EQ(values_of(load_inputs(File(x).source(), stored(data)).data.features), planes);
}

}  // namespace
}  // namespace yoke::test
