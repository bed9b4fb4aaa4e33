// Labels in a file of their own.

#include "data/folder.hpp"

namespace yoke::test {
namespace {

TEST(LabelFile, IsJoinedByFileName) {
  const auto targets = [](const std::string& labels) {
    const Folder folder({{"img/1.png", dot(1)}, {"img/10.png", dot(10)}, {"img/2.png", dot(2)}, {"labels", labels}});
    return values_of(load_training({folder / "img", folder / "labels"}, {}).train.targets);
  };
  for (const char* labels :
       {"id,label\n1,a\n2,b\n10,c\n", "kind,file\nb,2.png\na,1.png\nc,10.png\n", "1.png,0\n2.png,1\n10.png,2\n",
        ",path,label,source\n0,old\\img\\2.png,b,x\n1,old\\img\\1.png,a,x\n2,old\\img\\10.png,c,x\n",
        "2,1\n1,0\n10,2\n"})
    EXPECT_EQ(targets(labels), (Numbers{0, 2, 1})) << labels;
  EXPECT_THAT([&] { targets("id,label\n1,a\n2,b\n3,c\n"); }, throws("no label for", "10.png", "'3'"));
  EXPECT_THAT([&] { targets("id,label\n1,a\n2,b\n2,a\n10,c\n"); }, throws("repeated", "'2'"));
  EXPECT_THAT([&] { targets("a\nb\nc\n"); }, throws("10.png", "2.png", "column of file names"));
}

TEST(LabelFile, ThatIsAnArrayNeedsImagesInAnEvidentOrder) {
  const auto targets = [](const std::string& last) {
    const Folder folder({{"img/1.png", dot(1)}, {"img/2.png", dot(2)}, {last, dot(3)}, {"y", npy("(3,)", {2, 0, 1})}});
    return values_of(load_training({folder / "img", folder / "y"}, {}).train.targets);
  };
  EXPECT_EQ(targets("img/3.png"), (Numbers{2, 0, 1}));
  EXPECT_THAT([&] { targets("img/10.png"); }, throws("10.png", "2.png", "column of file names"));
}

TEST(LabelFile, MayLieAmongTheImages) {
  for (const auto& labels :
       Files{{"labels.npy", npy("(2,)", {1, 0})}, {"labels.csv", "file,label\nb.png,0\na.png,1\n"}}) {
    const Folder folder({{"a.png", dot(1)}, {"b.png", dot(2)}, labels});
    const TrainingData data = load_training({folder.path()}, {});
    EXPECT_EQ(values_of(data.train.targets), (Numbers{1, 0})) << labels.first;
    EXPECT_EQ(load_inputs({folder.path()}, stored(data)).data.size(), 2);
  }
}

TEST(LabelFile, BesideFoldersOfImagesServesOnlyItsOwnSplit) {
  Files files{{"train/a.png", dot(1)},
              {"train/b.png", dot(2)},
              {"test/a.png", dot(1)},
              {"test/b.png", dot(2)},
              {"train_labels.npy", npy("(2,)", {1, 0})}};
  EXPECT_EQ(load_training({Folder(files).path()}, {}).test.size(), 0);
  files.emplace_back("test_labels.npy", npy("(2,)", {0, 1}));
  const TrainingData data = load_training({Folder(files).path()}, {});
  EXPECT_EQ(values_of(data.train.targets), (Numbers{1, 0}));
  EXPECT_EQ(values_of(data.test.targets), (Numbers{0, 1}));
}

TEST(LabelFile, WithOtherColumnsGivesAFineTuningNewOutputs) {
  const auto load = [](const std::string& labels, const LoadOptions& options = {}, const Names& columns = {}) {
    const Folder folder({{"img/a.png", dot(1)}, {"img/b.png", dot(2)}, {"y", labels}});
    return load_training({.path = folder / "img", .labels = folder / "y", .label_columns = columns},
                         {.task = TargetKind::multilabel}, options);
  };
  const LoadOptions tuning{.earlier = stored(load("file,cat,dog\na,1,0\nb,1,1\n"))};
  const std::string more = "file,cat,dog,bird\na,1,0,0\nb,1,1,1\n";
  EXPECT_EQ(load(more, tuning, {"cat", "dog", "bird"}).train.classes, (Names{"cat", "dog", "bird"}));
  EXPECT_EQ(load(more, tuning).train.classes, (Names{"cat", "dog"}));
  EXPECT_THAT(load(more, tuning).notes.remarks, testing::Contains(testing::ContainsRegex("left out: .*bird")));
  EXPECT_THAT([&] { load("file,cat,bus\na,1,0\nb,1,1\n", tuning); }, throws("only some", "'cat', 'dog'"));
  EXPECT_EQ(load("file,car,bus\na,1,0\nb,1,1\n", tuning).train.classes, (Names{"car", "bus"}));
  const TrainingData swapped = load("file,Dog,CAT\na,0,1\nb,1,1\n", tuning);
  EXPECT_FALSE(swapped.has_new_outputs);
  EXPECT_EQ(values_of(swapped.train.targets), (Numbers{1, 0, 1, 1}));
}

TEST(LabelFile, GivesAFineTuningOnAnotherColumnItsOwnClassesAndTest) {
  const Folder folder({{"img/a.png", dot(1)},
                       {"img/b.png", dot(2)},
                       {"y", "file,pet,sick,old\na,cat,1,0\nb,dog,0,1\n"},
                       {"other", "file,ill\na,1\nb,0\n"}});
  const auto load = [&](const std::string& column, const std::optional<Preprocessing>& earlier) {
    return load_training({.path = folder / "img", .labels = folder / "y", .label_columns = {column}}, {},
                         {.test = folder / "img", .test_labels = folder / "y", .earlier = earlier});
  };
  const TrainingData sick = load("sick", stored(load("pet", {})));
  EXPECT_EQ(sick.train.classes, (Names{"0", "1"}));
  EXPECT_EQ(values_of(sick.test.targets), (Numbers{1, 0}));
  EXPECT_EQ(values_of(load("old", stored(sick)).test.targets), (Numbers{0, 1}));
  EXPECT_THAT(load_labelled({folder / "img", folder / "other"}, stored(sick)).notes.warnings,
              mentions("lacks the model's label 'sick'"));
}

TEST(LabelFile, InTheFolderTakesAChoiceOfColumnAndServesALoneSplit) {
  const std::string labels = "file,p,q\na,0,1\nb,1,0\n";
  const Folder flat({{"a.png", dot(1)}, {"b.png", dot(2)}, {"labels.csv", labels}});
  const TrainingData data = load_training({.path = flat.path(), .label_columns = {"q"}}, {});
  EXPECT_EQ(values_of(data.train.targets), (Numbers{1, 0}));
  const Folder lone({{"test/a.png", dot(1)}, {"test/b.png", dot(2)}, {"labels.csv", labels}});
  EXPECT_EQ(values_of(load_labelled({lone.path()}, stored(data)).data.targets), (Numbers{1, 0}));
}

TEST(LabelFile, GivesLaterDataTheColumnsOfTheTrainingByName) {
  const Folder folder({{"img/a.png", dot(1)},
                       {"img/b.png", dot(2)},
                       {"y", "file,cat,dog,target\na,1,0,0.5\nb,1,1,0.25\n"},
                       {"swapped", "file,target,dog,cat\na,0.5,0,1\nb,0.25,1,1\n"},
                       {"list", "0\n1\n"},
                       {"bare", "a,1,0,0.5\nb,1,1,0.25\n"}});
  const auto load = [&](const char* labels, const Names& columns, const char* test_labels, const ModelSpec& model) {
    return load_training({.path = folder / "img", .labels = folder / labels, .label_columns = columns}, model,
                         {.test = folder / "img", .test_labels = folder / test_labels});
  };
  const Numbers cat_then_dog{1, 0, 1, 1};
  for (const TargetKind task : {TargetKind::multilabel, TargetKind::regress}) {
    const Preprocessing trained = stored(load("y", {"cat", "dog"}, "swapped", {.task = task}));
    for (const Names& columns : {Names{}, Names{"dog", "cat"}}) {
      const DataSource later{.path = folder / "img", .labels = folder / "swapped", .label_columns = columns};
      EXPECT_THAT(values_of(trained.in_target_units(load_labelled(later, trained).data.targets)), near(cat_then_dog));
    }
  }
  for (const char* test : {"swapped", "list"})
    EXPECT_EQ(values_of(load("y", {"dog"}, test, {.task = TargetKind::multilabel}).test.targets), (Numbers{0, 1}));
  EXPECT_EQ(values_of(load("bare", {"2"}, "bare", {.task = TargetKind::multilabel}).test.targets), (Numbers{0, 1}));
  const ModelSpec stated{.outputs = 2, .task = TargetKind::multilabel, .classes = {"cat", "dog"}};
  EXPECT_EQ(values_of(load("y", {"dog", "cat"}, "swapped", stated).train.targets), cat_then_dog);
}

TEST(LabelFile, ThatTheTestSamplesLackIsAskedForByItsOwnFlag) {
  const Folder folder({{"x", npy("(2, 1)", {0, 1})}, {"y", npy("(2,)", {0, 1})}});
  EXPECT_THAT([&] { load_training({folder / "x", folder / "y"}, {}, {.test = folder / "x"}); },
              throws("pass --test-labels"));
}

TEST(LabelFile, IsJoinedById) {
  const auto load = [](const std::string& samples, const std::string& labels, const Names& column = {}) {
    const Folder folder({{"x", samples}, {"y", labels}});
    return load_training({.path = folder / "x", .labels = folder / "y", .label_columns = column}, {},
                         {.scale = Scale::none})
        .train;
  };
  for (const std::string key : {"id", "PatientID", "serial", "customer"}) {
    const Dataset data = load(key + ",v\n7,1.5\n8,2.5\n9,3.5\n", key + ",sick\n9,2\n7,0\n8,1\n");
    EXPECT_EQ(values_of(data.features), (Numbers{1.5, 2.5, 3.5})) << key;
    EXPECT_EQ(values_of(data.targets), (Numbers{0, 1, 2})) << key;
  }
  EXPECT_EQ(values_of(load("7,1.5\n8,2.5\n", "8,0\n7,1\n").targets), (Numbers{1, 0}));
  EXPECT_EQ(values_of(load(",v\n4,1\n2,3\n", ",label\n2,a\n4,b\n").targets), (Numbers{1, 0}));
  EXPECT_EQ(values_of(load("id,v\n1,1\n2,3\n", "id,p,q\n2,a,b\n1,b,a\n", {"q"}).targets), (Numbers{0, 1}));
  EXPECT_THAT([&] { load("id,v\n1,1\n2,3\n", "id,label\n5,a\n6,b\n"); }, throws("'1', '2'", "'5', '6'"));
}

TEST(LabelFile, InTheFolderLeavesEveryColumnAFeature) {
  const Folder folder({{"train.csv", "1,0,1\n0,3,1\n1,3,0\n"}, {"train_labels.csv", "1\n0\n1\n"}});
  const Dataset data = load_training({folder.path()}, {.input = {3}, .outputs = 2}).train;
  EXPECT_EQ(values_of(data.targets), (Numbers{1, 0, 1}));
}

}  // namespace
}  // namespace yoke::test
