// The scaling that the data decides, and later data that is unlike the training's.

#include <cmath>

#include "data/folder.hpp"

namespace yoke::test {
namespace {

const ModelSpec two_pixels{.input = {1, 1, 2}, .outputs = 2};

File pictures(const Numbers& values, const std::string& type) {
  return File(npz({{"x", npy("(2, 1, 1, 2)", values, type)}, {"y", npy("(2,)", {0, 1})}}));
}

Folder picture_files(const Numbers& values, int bits) {
  return Folder({{"0/a.png", png(1, 2, grey, {values[0], values[1]}, bits)},
                 {"1/a.png", png(1, 2, grey, {values[2], values[3]}, bits)}});
}

/// As a batch is scaled for a model in f32.
Numbers scaled_in_f32(const Dataset& data) {
  Numbers values = values_of(data.features);
  const auto& [scale, shift] = data.scaling;
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] = static_cast<float>(values[i]) * static_cast<float>(scale[i % scale.size()]) +
                static_cast<float>(shift[i % shift.size()]);
  return values;
}

TEST(Standardising, IsExactForLargeOffsetsAndIgnoresRounding) {
  const File table("time,share,label\n1800000001,0.7,0\n1800000003,0.7000000000000001,1\n");
  const TrainingData data = load_training(table.source(), {});
  EXPECT_THAT(scaled_in_f32(data.train), near({-1, 0, 1, 0}, 1e-6));
  EXPECT_THAT(scaled_in_f32(stored(data).row({1800000005.0, 0.7})), near({3, 0}, 1e-6));

  const TrainingData array = load_training(
      File(npz({{"x", npy("(2, 1)", {1800000001, 1800000003}, "<i8")}, {"y", npy("(2,)", {0, 1})}})).source(), {});
  const Array own({1, 1}, Numbers{1800000004});
  EXPECT_THAT(scaled_in_f32(stored(array).samples(own)), near({2}, 1e-6));
  EXPECT_EQ(values_of(own), Numbers{1800000004});
}

TEST(Scaling, DoesNotTakeAWideSurveyForPixels) {
  Numbers answers;
  std::string text;
  for (int row = 0; row < 4; ++row) {
    for (int column = 0; column < 80; ++column)
      text +=
          std::to_string(static_cast<int>(answers.emplace_back(column == 0 ? 140 + row : (row + column) % 2))) + ",";
    text += std::to_string(row % 2) + "\n";
  }
  EXPECT_THAT(load_training(File(text).source({.label_columns = {"-1"}}), {}).notes.remarks,
              mentions("scale: standard"));
  const File bytes(npz({{"x", npy("(4, 80)", answers, "|u1")}, {"y", npy("(4,)", {0, 1, 0, 1})}}));
  EXPECT_THAT(load_training(bytes.source(), {}).notes.remarks, mentions("scale: standard"));
}

TEST(Scaling, OfDeepAndFloatImagesFollowsTheirRange) {
  const Numbers values{0, 341, 682, 900}, expected{0, 1 / 3.0, 2 / 3.0, 900 / 1023.0};
  const Folder files = picture_files(values, 16);
  const File words = pictures(values, "<u2"), floats = pictures(values, "<f4");
  for (const DataSource& training : {DataSource{files.path()}, words.source(), floats.source()}) {
    const TrainingData data = load_training(training, two_pixels);
    EXPECT_THAT(scaled(data.train), near(expected));
    for (const DataSource& later : {DataSource{files.path()}, words.source(), floats.source()})
      EXPECT_THAT(scaled(load_inputs(later, stored(data)).data), near(expected));
    EXPECT_THAT([&] { load_inputs({picture_files({0, 1, 2, 3}, 8).path()}, stored(data)); }, throws("8 bits", "1023"));
  }
  EXPECT_THAT(scaled(load_training(pictures({0, 51, 102, 204}, "<f4").source(), two_pixels).train),
              near({0, 0.2, 0.4, 0.8}));
  EXPECT_THAT(scaled(load_training({picture_files({0, 1, 2, 3}, 8).path()}, two_pixels).train),
              near({0, 1 / 255.0, 2 / 255.0, 3 / 255.0}));
}

TEST(LaterData, IsConvertedToTheFormOfTheTrainingOrRefused) {
  const Numbers bytes{0, 51, 102, 255}, shares{0, 0.2, 0.4, 1};
  const Preprocessing of_shares = stored(load_training(pictures(shares, "<f8").source(), two_pixels));
  EXPECT_THAT(scaled(load_labelled({picture_files(bytes, 8).path()}, of_shares).data), near(shares));
  EXPECT_THAT(scaled(load_labelled(pictures(bytes, "|u1").source(), of_shares).data), near(shares));
  EXPECT_THAT([&] { load_labelled(pictures(bytes, "<f8").source(), of_shares); }, throws("0 to 255", "from 0 to 1"));

  const Preprocessing of_bytes = stored(load_training(pictures(bytes, "|u1").source(), two_pixels));
  EXPECT_THAT([&] { load_labelled(pictures(shares, "<f8").source(), of_bytes); }, throws("from 0 to 255"));
  EXPECT_THAT([&] { load_labelled(pictures({0, 9, 99, 4000}, "<u2").source(), of_bytes); }, throws("0 to 4000"));
  EXPECT_THAT([&] { load_labelled(pictures({-2, 0, 1, 2.5}, "<f8").source(), of_bytes); }, throws("-2 to 2.5"));

  const Preprocessing of_centred = stored(load_training(pictures({-1, 0, 1, 2}, "<f8").source(), two_pixels));
  EXPECT_THAT([&] { load_labelled({picture_files(bytes, 8).path()}, of_centred); }, throws("prepare an array"));
}

TEST(Scaling, NormalisesPhotosOnlyOnce) {
  ModelSpec model = two_pixels;
  model.preprocess = R"({"crop_fraction": 0.875, "mean": 0.5, "std": 0.5})";
  const Numbers normalised{-1, -0.5, 0, 1};
  const File twice = pictures(normalised, "<f8");
  const TrainingData data = load_training(pictures({0, 0.25, 0.5, 1}, "<f8").source(), model);
  EXPECT_THAT(scaled(data.train), near(normalised));
  EXPECT_THAT([&] { load_labelled(twice.source(), stored(data)); }, throws("-1 to 1", "pixels from 0 to 1"));
  EXPECT_THAT([&] { load_training(twice.source(), model); }, throws("-1 to 1", "pixels from 0 to 1"));
}

TEST(LaterData, KeepsTheOrderOfColours) {
  const Numbers pixels = counting(75);
  const std::string y = npy("(1,)", {0});
  const File rows(npz({{"x", npy("(1, 75)", pixels, "|u1")}, {"y", y}})),
      array(npz({{"x", npy("(1, 5, 5, 3)", pixels, "|u1")}, {"y", y}}));
  const Folder files({{"0/a.png", png(5, 5, rgb, pixels)}});
  for (const Shape& input : {Shape{75}, Shape{3, 5, 5}}) {
    const ModelSpec model{.input = input, .outputs = 2};
    const TrainingData unstated = load_training(rows.source(), model),
                       stated = load_training(rows.source({.layout = Layout::hwc}), model);
    EXPECT_THAT([&] { load_inputs({files.path()}, stored(unstated)); }, throws("--layout"));
    EXPECT_EQ(scaled(load_inputs({.path = files.path(), .layout = Layout::hwc}, stored(unstated)).data),
              scaled(unstated.train));
    EXPECT_EQ(scaled(load_inputs({files.path()}, stored(stated)).data), scaled(stated.train));

    const TrainingData of_files = load_training({files.path()}, model);
    EXPECT_EQ(scaled(load_inputs(array.source(), stored(of_files)).data), scaled(of_files.train));
    EXPECT_THAT([&] { load_inputs(rows.source(), stored(of_files)); }, throws("--layout"));
    EXPECT_EQ(scaled(load_inputs(rows.source({.layout = Layout::hwc}), stored(of_files)).data), scaled(of_files.train));
  }
}

TEST(LaterData, NeedsLengthsIfTheTrainingHadThem) {
  const std::string x = npy("(2, 2, 1)", {1, 0, 2, 3}), y = npy("(2,)", {0, 1});
  const TrainingData data =
      load_training(File(npz({{"x", x}, {"y", y}, {"lengths", npy("(2,)", {1, 2})}})).source(), {});
  EXPECT_THAT([&] { load_labelled(File(npz({{"x", x}, {"y", y}})).source(), stored(data)); }, throws("no lengths"));
}

TEST(FineTuning, KeepsTheColumnsScalingAndClassesThatStillSuit) {
  const TrainingData first = load_training(File("a,b,label\n1,10,p\n3,30,q\n1,10,r\n3,30,r\n").source(), {});
  const auto again = [&](const std::string& text, Scale scale = Scale::automatic) {
    return load_training(File(text).source(), {}, {.scale = scale, .earlier = stored(first)});
  };
  const TrainingData fewer = again("label,b,a\nr,40,2\nq,20,5\n");
  EXPECT_THAT(scaled(fewer.train), near({0, 2, 3, 0}));
  EXPECT_EQ(values_of(fewer.train.targets), (Numbers{2, 1}));
  EXPECT_FALSE(fewer.has_new_outputs);

  const TrainingData others = again("a,b,label\n2,40,u\n5,20,v\n");
  EXPECT_THAT(scaled(others.train), near({0, 2, 3, 0}));
  EXPECT_EQ(others.train.classes, (Names{"u", "v"}));
  EXPECT_TRUE(others.has_new_outputs);
  EXPECT_EQ(scaled(again("a,b,label\n2,40,p\n5,20,q\n", Scale::none).train), (Numbers{2, 40, 5, 20}));
  EXPECT_THAT([&] { again("a,c,label\n1,2,p\n"); }, throws("lacks columns", "'b'"));
}

TEST(OlderPreprocessing, KeepsTwoFormsOfALetterApart) {
  const Preprocessing both({.input = {1}, .outputs = 2, .classes = {"e\u0301", "\u00e9"}}, Scale::none);
  EXPECT_EQ(values_of(load_labelled(File("x,label\n1,\u00e9\n2,e\u0301\n").source(), both).data.targets),
            (Numbers{1, 0}));
}

TEST(OlderPreprocessing, KeepsItsMeaning) {
  const Preprocessing older =
      Preprocessing::from_json(R"({"input": [3], "outputs": 2, "task": "classify", "fitted": true,
    "columns": [{"name": "row_id"}, {"name": "on", "categories": ["2020-01-01", "NA"]},
                {"name": "label", "role": "label", "text": false, "output": 0}],
    "stored_sample": [3], "resize": "stretch", "classes": ["low", "high"], "classes_stated": true, "classes_by_name": false,
    "first_label": 1, "scale": "standard", "invert": false, "white": 1, "mean": [5, 0, 0], "std": [2, 1, 1],
    "expects_small": false, "target_mean": [], "target_std": []})");
  const Dataset data = load_labelled(File("row_id,on,label\n7,NA,2\n,2020-01-01,1\n").source(), older).data;
  EXPECT_EQ(scaled(data), (Numbers{1, 0, 1, 0, 1, 0}));
  EXPECT_EQ(values_of(data.targets), (Numbers{1, 0}));
}

TEST(Scaling, RefusesAnEightBitImageAmongTenBitOnes) {
  const std::string deep = png(1, 1, grey, {1000}, 16);
  const Folder scans({{"a/1.png", deep}, {"b/1.png", png(1, 1, grey, {3}, 16)}});
  const Folder mixed({{"1.png", deep}, {"2.png", png(1, 1, grey, {200})}});
  EXPECT_THAT([&] { load_inputs({mixed.path()}, stored(load_training({scans.path()}, {}))); },
              throws("16-bit originals"));
}

}  // namespace
}  // namespace yoke::test
