// Classes, targets, and the splits that hold them.

#include <cmath>

#include <nlohmann/json.hpp>

#include "data/folder.hpp"

namespace yoke::test {
namespace {

File labelled(const Numbers& labels) {
  std::string text = "x,label\n";
  for (int n = 0; const double label : labels) text += std::to_string(n++) + "," + std::to_string(label) + "\n";
  return File(text);
}

TEST(Classes, ThatAreNotIndicesKeepTheirNamesInNumericOrder) {
  const TrainingData data = load_training(labelled({10, -1, 9}).source(), {.input = {1}, .outputs = 3});
  EXPECT_EQ(data.train.classes, (Names{"-1", "9", "10"}));
  EXPECT_EQ(values_of(data.train.targets), (Numbers{2, 0, 1}));
  EXPECT_EQ(values_of(load_labelled(labelled({9}).source(), stored(data)).data.targets), Numbers{1});
  EXPECT_THAT([&] { load_labelled(labelled({0}).source(), stored(data)); }, throws("line 2", "unknown class '0'"));

  const auto targets = [](const Numbers& labels, const ModelSpec& model) {
    return values_of(
        load_labelled(labelled(labels).source(), stored(load_training(labelled(labels).source(), model))).data.targets);
  };
  EXPECT_EQ(targets({6, 4}, {.outputs = 2, .classes = {"6", "4"}}), (Numbers{0, 1}));
  EXPECT_EQ(targets({6, 4}, {.outputs = 2, .classes = {"benign", "malign"}}), (Numbers{1, 0}));
  EXPECT_EQ(targets({2, 1}, {.outputs = 1, .task = TargetKind::multilabel}), (Numbers{1, 0}));
  EXPECT_EQ(targets({-1, 1}, {.outputs = 1, .task = TargetKind::multilabel}), (Numbers{0, 1}));
  EXPECT_EQ(targets({4, 2}, {.outputs = 5}), (Numbers{4, 2}));
}

TEST(Classes, ThatMayBeNamesOrIndicesAreRefused) {
  const Preprocessing bare({.input = {1}, .outputs = 3, .classes = {"1", "2", "3"}}, Scale::none);
  const auto targets = [&](const Numbers& labels) {
    return values_of(load_labelled(labelled(labels).source(), bare).data.targets);
  };
  EXPECT_EQ(targets({1, 3}), (Numbers{0, 2}));
  EXPECT_EQ(targets({0, 2}), (Numbers{0, 2}));
  EXPECT_THAT([&] { targets({1, 2}); }, throws("names of the model's classes", "or their indices"));
}

TEST(Classes, OfAnEarlierModelDoNotTurnNewNumbersIntoWords) {
  const LoadOptions tuning{.earlier = stored(load_training(File("x,label\n0,p\n1,q\n").source(), {}))};
  const File ages("x,label\n0,10\n1,9\n2,2\n");
  EXPECT_EQ(load_training(ages.source(), {}, tuning).train.classes, (Names{"2", "9", "10"}));
  const TrainingData values = load_training(ages.source(), {.task = TargetKind::regress}, tuning);
  EXPECT_THAT(values_of(values.preprocessing.in_target_units(values.train.targets)), near({10, 9, 2}));
}

TEST(Shapes, ThatAreLeftOutComeFromTheData) {
  const auto model_for = [](const DataSource& source, const ModelSpec& model) {
    return load_training(source, model).preprocessing.model();
  };
  const File table("a,kind,label\n1,u,p\n2,v,q\n3,v,r\n");
  EXPECT_EQ(model_for(table.source(), {}).input, Shape{3});
  EXPECT_EQ(model_for(table.source(), {}).outputs, 3);
  EXPECT_EQ(model_for(labelled({0, 1, 3}).source(), {}).outputs, 4);
  EXPECT_EQ(model_for(labelled({3, 5, 8}).source(), {}).outputs, 3);
  EXPECT_EQ(model_for(labelled({-1, 1}).source(), {.task = TargetKind::multilabel}).outputs, 1);
  EXPECT_EQ(model_for(labelled({0.5, 7}).source(), {.task = TargetKind::regress}).outputs, 1);
  EXPECT_THAT([&] { model_for(labelled({0.5, 7}).source(), {}); }, throws("values, not classes"));

  const std::string y = npy("(2,)", {0, 1});
  const File squares(npz({{"x", npy("(2, 2, 3)", counting(12))}, {"y", y}}));
  EXPECT_EQ(model_for(squares.source(), {}).input, (Shape{2, 3}));
  EXPECT_EQ(model_for(squares.source(), {.takes_images = true}).input, (Shape{1, 2, 3}));
  EXPECT_EQ(model_for(File(npz({{"x", npy("(2, 5, 6, 3)", counting(180))}, {"y", y}})).source(), {}).input,
            (Shape{3, 5, 6}));
  const Folder photos(
      {{"a/1.png", png(2, 3, rgb, counting(18))}, {"a/2.png", dot(0)}, {"b/1.png", png(2, 3, grey, counting(6))}});
  EXPECT_EQ(model_for({photos.path()}, {}).input, (Shape{3, 2, 3}));
}

TEST(Classes, ThatAModelStatesOrderItsTargetsUnlessItIsOlder) {
  const File table("x,dog,cat\n1,0,1\n2,1,1\n");
  const DataSource source = table.source({.label_columns = {"dog", "cat"}});
  const ModelSpec model{.outputs = 2, .task = TargetKind::multilabel, .classes = {"cat", "dog"}};
  const Preprocessing trained = stored(load_training(source, model));
  EXPECT_EQ(values_of(load_labelled(File("1,0,1\n2,1,1\n").source(), trained).data.targets), (Numbers{1, 0, 1, 1}));

  nlohmann::json older = nlohmann::json::parse(trained.to_json());
  ASSERT_EQ(older.erase("label_columns"), 1);
  older["columns"][1]["output"] = 0, older["columns"][2]["output"] = 1;
  EXPECT_EQ(values_of(load_training(source, model, {.earlier = Preprocessing::from_json(older.dump())}).train.targets),
            (Numbers{0, 1, 1, 1}));
}

TEST(Splits, ValidationIsUsedAndTrainingDataIsNotScoredUnasked) {
  const std::string x = npy("(2, 1)", {0, 1}), y = npy("(2,)", {0, 1}), one = npy("(1, 1)", {1}),
                    label = npy("(1,)", {1});
  const std::vector<Files> folders{
      {{"train/a/1.png", dot(0)}, {"train/b/1.png", dot(9)}, {"val/b/1.png", dot(9)}},
      {{"train.csv", "v,label\n0,a\n1,b\n"}, {"valid.csv", "v,label\n1,b\n"}, {"test.csv", "id,v\n1,0\n2,0\n"}},
      {{"a.npz", npz({{"x_train", x}, {"y_train", y}, {"x_val", one}, {"y_val", label}})}},
      {{"a.npz", npz({{"x", x}, {"y", y}, {"x_validation", one}, {"y_validation", label}})}}};
  for (const Files& files : folders) {
    SCOPED_TRACE(files[0].first);
    const Folder folder(files);
    const TrainingData data = load_training({folder.path()}, {});
    EXPECT_EQ(data.train.size(), 2);
    EXPECT_EQ(values_of(data.validation.targets), Numbers{1});
    EXPECT_EQ(values_of(load_labelled({folder.path()}, data.preprocessing).data.targets), Numbers{1});
  }
  const Folder lone({{"train/a/1.png", dot(0)}, {"train/b/1.png", dot(9)}});
  const TrainingData data = load_training({lone.path()}, {}, {.validation_path = lone / "train"});
  EXPECT_EQ(data.validation.size(), 2);
  EXPECT_THAT([&] { load_labelled({lone.path()}, data.preprocessing); }, throws("--split train"));
  EXPECT_EQ(load_labelled({.path = lone.path(), .split = Split::train}, data.preprocessing).data.size(), 2);
}

TEST(ImageFolders, AreFoundInsideWrappers) {
  for (const auto& [train, test] : {std::pair<std::string, std::string>("all/pics/", ""),
                                    {"v2/train/", "v2/test/"},
                                    {"raw_train/raw_train/", "raw_test/raw_test/"}}) {
    Files files{{train + "elm/1.png", dot(0)}, {train + "oak/1.png", dot(9)}, {"notes/readme.txt", "x"}};
    if (!test.empty()) files.emplace_back(test + "oak/1.png", dot(9));
    const TrainingData data = load_training({Folder(files).path()}, {});
    EXPECT_EQ(data.train.classes, (Names{"elm", "oak"})) << train;
    EXPECT_EQ(data.test.size(), test.empty() ? 0 : 1);
  }
}

TEST(ImageFolders, NameEveryBrokenFileAtOnce) {
  const std::string cut = png(4, 4, grey, counting(16)).substr(0, 50);
  const Folder folder({{"train/a/1.png", cut},
                       {"train/a/2.png", dot(0)},
                       {"train/b/3.jpg", ""},
                       {"train/b/4.gif", "GIF89a"},
                       {"val/b/5.png", cut},
                       {"test/b/6.png", "text"}});
  for (const Streaming stream : {Streaming::no, Streaming::yes}) {
    EXPECT_THAT([&] { load_training({.path = folder.path(), .stream = stream}, {.input = {1, 1, 1}, .outputs = 2}); },
                throws("5 images", "1.png", "3.jpg", "4.gif", "5.png", "6.png"));
  }
}

TEST(Targets, AreScaledWhateverTheFeaturesAre) {
  const File file(npz({{"x", npy("(2, 2, 2)", counting(8), "|u1")}, {"y", npy("(2,)", {1000, 3000})}}));
  const ModelSpec model{.task = TargetKind::regress};
  EXPECT_EQ(values_of(load_training(file.source(), model).train.targets), (Numbers{-1, 1}));
  EXPECT_EQ(values_of(load_training(file.source(), model, {.scale = Scale::none}).train.targets),
            (Numbers{1000, 3000}));
}

TEST(Targets, StayWithinTheLastLayersReach) {
  for (const ModelSpec::Range reach : {ModelSpec::Range{.least = 0}, {0, 1}, {-1, 1}}) {
    for (const Numbers& values : {Numbers{2e5, 3e5, 4e5}, {-3, 0, 2}, {0.48, 0.5, 0.52}}) {
      const TrainingData data = load_training(labelled(values).source(), {.task = TargetKind::regress, .reach = reach});
      EXPECT_THAT(values_of(data.train.targets),
                  testing::Each(testing::AllOf(testing::Gt(reach.least), testing::Lt(std::min(reach.most, 10.0)))));
      EXPECT_THAT(values_of(stored(data).in_target_units(data.train.targets)), near(values, 1e-9));
    }
  }
}

TEST(Targets, MayBeImagesOrSequences) {
  const std::string x = npy("(2, 2, 2)", counting(8));
  const auto load = [&](const std::string& y, const ModelSpec& model) {
    return load_training(File(npz({{"x", x}, {"y", y}})).source(), model);
  };
  const Numbers planes{100, 100, 300, 300, 1, 1, 3, 3, 300, 300, 100, 100, 3, 3, 1, 1};
  const TrainingData pictures =
      load(npy("(2, 2, 2, 2)", planes),
           {.input = {1, 2, 2}, .outputs = 2, .task = TargetKind::regress, .output = {2, 2, 2}});
  EXPECT_EQ(pictures.train.targets.shape(), (Shape{2, 2, 2, 2}));
  EXPECT_EQ(values_of(pictures.train.targets.rows(0, 1)), (Numbers{-1, -1, 1, 1, -1, -1, 1, 1})) << "by channel";
  EXPECT_EQ(values_of(stored(pictures).in_target_units(pictures.train.targets)), planes);

  const ModelSpec segmenter{.input = {1, 2, 2}, .outputs = 3, .output = {3, 2, 2}};
  const Array masks = load(npy("(2, 2, 2)", counting(8, 3), "|u1"), segmenter).train.targets;
  EXPECT_EQ(masks.dtype(), DType::i32);
  EXPECT_EQ(masks.shape(), (Shape{2, 2, 2}));
  EXPECT_EQ(values_of(masks), counting(8, 3));
  EXPECT_THAT([&] { load(npy("(2, 2, 2)", counting(8, 4)), segmenter); }, throws("sample 0", "class 3"));
  EXPECT_THAT([&] { load(npy("(2,)", {0, 1}), segmenter); }, throws("[3,2,2]"));

  const File padded(npz({{"x", x}, {"y", npy("(2, 2)", {2, -100, 0, 1})}, {"lengths", npy("(2,)", {1, 2})}}));
  const TrainingData tags = load_training(padded.source(), {});
  EXPECT_EQ(tags.preprocessing.model().output, (Shape{any_steps, 3}));
  EXPECT_EQ(values_of(tags.train.targets), (Numbers{2, 0, 0, 1}));
}

TEST(NamedInputs, AreMatchedByNameScaledApartAndJoined) {
  const ModelSpec model{.input = {6}, .outputs = 2, .inputs = {{"photo", {1, 2, 2}}, {"facts", {2}}}};
  const std::string photo = npy("(2, 2, 2)", {0, 51, 102, 255, 255, 0, 0, 0}, "|u1"),
                    facts = npy("(2, 2)", {100, 7, 300, 9}, "<i4"), y = npy("(2,)", {0, 1});
  const File file(npz({{"facts_train", facts},
                       {"photo_train", photo},
                       {"y_train", y},
                       {"test_photo", photo},
                       {"test_facts", facts},
                       {"y_test", y}}));
  const TrainingData data = load_training(file.source(), model);
  const Numbers expected{0, 0.2, 0.4, 1, -1, -1, 1, 0, 0, 0, 1, 1};
  EXPECT_THAT(scaled(data.train), near(expected));
  EXPECT_THAT(scaled(data.test), near(expected));
  EXPECT_THAT(scaled(load_inputs(File(npz({{"facts", facts}, {"photo", photo}})).source(), stored(data)).data),
              near(expected));
  EXPECT_THAT([&] { load_inputs(File(npz({{"photo", photo}})).source(), stored(data)); }, throws("input 'facts'"));
  EXPECT_THAT([&] { load_inputs(File(npz({{"facts", photo}, {"photo", photo}})).source(), stored(data)); },
              throws("[facts]", "[2,2]"));
}

TEST(NamedInputs, MustEachHaveTheRangeOfTheTraining) {
  ModelSpec model{.input = {66}, .outputs = 2, .inputs = {{"photo", {1, 8, 8}}, {"facts", {2}}}};
  const auto with = [](double white, const std::string& type) {
    Numbers pixels = counting(128, 2);
    for (double& pixel : pixels) pixel *= white;
    return File(npz({{"photo", npy("(2, 8, 8)", pixels, type)},
                     {"facts", npy("(2, 2)", {1, 2, 3, 4})},
                     {"y", npy("(2,)", {0, 1})}}));
  };
  const File bytes = with(255, "|u1"), floats = with(1, "<f4");
  EXPECT_THAT([&] { load_inputs(floats.source(), stored(load_training(bytes.source(), model))); },
              throws("[photo]", "from 0 to 255"));
  EXPECT_THAT([&] { load_inputs(bytes.source(), stored(load_training(floats.source(), model))); },
              throws("[photo]", "from 0 to 1;"));
  model.preprocess = R"({"invert": true})";
  EXPECT_THAT([&] { load_training(bytes.source(), model); }, throws("cannot be inverted"));
}

}  // namespace
}  // namespace yoke::test
