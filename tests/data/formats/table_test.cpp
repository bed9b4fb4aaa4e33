#include <thread>

#include "data/folder.hpp"

namespace yoke::test {
namespace {

const ModelSpec two_by_two{.input = {2}, .outputs = 2};

TrainingData train_on(const std::string& text, const ModelSpec& model = two_by_two, const DataSource& options = {}) {
  return load_training(File(text).source(options), model, {.scale = Scale::none});
}

/// `heading`, then `rows` repeated until they reach the reader's fast path.
std::string lengthened(const std::string& heading, const std::string& rows) {
  std::string text = heading;
  for (int i = 0; i < 60; ++i) text += rows;
  return text;
}

TEST(Table, EveryFormGivesTheSameData) {
  const std::string rows = "1.5,-2,0\n2.5,300,1\n3.5,4,1\n";
  const std::vector<std::array<std::string, 2>> forms{
      {"a,b,label\n", rows},
      {"", rows},
      {"a,Target,b\n", "1.5,0,-2\n2.5,1,300\n3.5,1,4\n"},
      {"a,b,y\n", "1.5,-2,0.0\n2.5,3e2,1.0\n3.5,+4,1.0\n"},
      {"a,b,kind\n", "1.5,-2,cat\n2.5,300,dog\n3.5,4,dog\n"},
      {"", "1.5,-2,cat\n2.5,300,dog\n3.5,4,dog\n"},
      {"a\tb\tCLASS\n", "1.5\t-2\t0\n2.5\t300\t1\n3.5\t4\t1\n"},
      {"a;b;label\n", "1,5;-2;0\n2,500;300;1\n3,5;4;1\n"},
      {"", "1,5;-2,0;0\n2,5;300,0;1\n3,5;4,0;1\n"},
      {"a,b,label\n", "\"1,5\",-2,0\n\"2,5\",300,1\n\"3,5\",4,1\n"},
      {"sep=;\r\na;b;label\r\n", "1.5;-2;0\r\n2.5;300;1\r\n3.5;4;1\r\n"},
      {"\xef\xbb\xbflabel,a,b\r\n", "0,1.5,-2\r\n1,2.5,300\r\n1,3.5,4\r\n"},
      {"a,b,label\r", "1.5,-2,0\r2.5,300,1\r3.5,4,1\r"},
      {"\"a, \"\"cm\"\"\",\"b\nmm\",\"label\"\n", "\"1.5\",\"-2\",\"0\"\n2.5, \"300\" ,1\n3.5,4,1\n"},
      {" a , b , label \n", " 1.5 , \u22122 , 0 \n2.5,\u00a0300,1\n3.5 ,4,\t1\n"},
      {"\n\na,b,label\n\n", "1.5,-2,0\n,,\n2.5,300,1\n \n3.5,4,1\n\n"},
      {"Survey\nExported, 2024\n\na,b,label\n", rows},
      {"Survey,,\n,,\na,b,label\n", rows},
      {"a,b,label,\n", "1.5,-2,0,\n2.5,300,1,\n3.5,4,1,\n"},
      {",a,b,label\n", "0,1.5,-2,0\n1,2.5,300,1\n2,3.5,4,1\n"},
      {"Unnamed: 0,ID,a,b,label\n", "0,x,1.5,-2,0\n1,,2.5,300,1\n2,z,3.5,4,1\n"},
      {",0,1,2\n", "0,1.5,-2,0\n1,2.5,300,1\n2,3.5,4,1\n"},
      {"0,1,label\n", rows},
      {"# a b label\n", "1.5  -2 0\n 2.5 300 1\n3.5 4 1 \n"},
      {"180,2,no,yes\n", rows},
  };
  for (const auto& [heading, body] : forms) {
    SCOPED_TRACE(heading + body);
    const Dataset data = train_on(lengthened(heading, body)).train;
    ASSERT_EQ(data.size(), 180);
    for (const Index first : {0, 177}) {
      EXPECT_EQ(values_of(data.features.rows(first, 3)), (Numbers{1.5, -2, 2.5, 300, 3.5, 4}));
      EXPECT_EQ(values_of(data.targets.rows(first, 3)), (Numbers{0, 1, 1}));
    }
  }
}

TEST(Table, RoundsNumbersCorrectly) {
  std::string text = lengthened("a,label\n", "0,0\n0,1\n");
  Numbers expected(120);
  for (const char* number : {"0.1", "-0.3", "5.", ".5", "007", "256", "255.5", "1.00000000000001", "999999999999999",
                             "9007199254740993", "0.30000000000000004", "123456789012345678901234567890", "-1E-7"}) {
    text += std::string(number) + ",0\n";
    expected.push_back(std::stod(number));
  }
  EXPECT_EQ(values_of(train_on(text, {.input = {1}, .outputs = 2}).train.features), expected);
}

TEST(Table, FindsALabelInTheFirstColumn) {
  EXPECT_EQ(values_of(train_on("1,5,0\n0,6,0\n1,7,0\n").train.targets), (Numbers{1, 0, 1}));
}

TEST(Table, EveryEncodingGivesTheSameNames) {
  const std::u16string wide = u"a,b,label\r\n1,2,é€\r\n3,4,b";
  const std::string narrow = "a,b,label\n1,2,é€\n3,4,b";
  for (const std::string& form : {narrow, gzip(narrow), xz(narrow), std::string("a,b,label\n1,2,\xe9\x80\n3,4,b"),
                                  utf16(u"\ufeff" + wide, false), utf16(u"\ufeff" + wide, true), utf16(wide, false)}) {
    const Dataset data = train_on(form).train;
    EXPECT_EQ(data.features.dtype(), DType::u8);
    EXPECT_EQ(values_of(data.features), (Numbers{1, 2, 3, 4}));
    EXPECT_EQ(data.classes, (Names{"b", "é€"}));
  }
  EXPECT_EQ(train_on(utf16(u"\ufeffa,b,label\n1,2,🐈\n3,4,b", false)).train.classes, (Names{"b", "🐈"}));
  EXPECT_EQ(train_on("2,2,no,yes\n1,2,1\n3,4,0\n").train.classes, (Names{"no", "yes"}));
}

TEST(Table, FaultsAreNamedWithTheirPlace) {
  const std::string good = lengthened("a,b,label\n", "1.5,2,0\n2.5,3,1\n");
  const std::vector<std::array<std::string, 3>> faults{
      {good + "1,1e999,0\n", "line 122, column 1", "not finite"},
      {good + "1,oops,0\n", "line 122, column 1", "'oops' is not a number"},
      {good + "1,2,oops\n", "line 122, column 2", "'oops' is not a number"},
      {good + "1,2\n", "line 122", "line has 2"},
      {good + "1,2,0,4\n", "line 122", "line has 4"},
      {good + "1,\"2,0\n1,2,0\n", "line 122", "never closed"},
      {good + "1,2,7\n", "3 classes ('0', '1', '7')", "2 outputs"},
      {good + "1,2,0.5\n", "3 classes ('0', '0.5', '1')", "mse"},
      {good + "1,\"2,5\",0\n1,2.5,0\n", "line 123, column 1", "one decimal mark"},
      {good + "1,$5,0\n1,€5,0\n", "line 123, column 1", "one unit"},
      {good + "1,5%,0\n", "column 1", "one unit"},
      {"a,b,label\n1,\"1,234\",0\n2,3,1\n", "line 2, column 1", "thousands"},
      {"1.5,oops,0\n2.5,3,1\n3.5,4,1\n", "line 1, column 1", "'oops'"},
      {"cat,1.5\ndog,2.5,3.5\ndog,1.5,4.5\n", "line 1", "missing"},
      {"a,b,c\n", "input", "no rows"},
      {"a;b;label\n1;518;0\n2;2.518;1\n", "line 3, column 1", "thousands"},
      {"a,b,label\n" + lengthened("1,\x1b[0m2,0\n", "1,2,1\n"), "line 2, column 1", "not a number"},
      {"1.5,0,checked\n2.5,1,checked\n", "cannot tell", "--label-column"},
      {"\n \n", "input", "empty"},
      {"5,2,no,yes\n1,2,1\n3,4,0\n", "announces 5 rows", "2 follow"},
      {"0,1.5,1\n1,2.5,0\n1,3.5,0\n", "candidates are column 0, column 2", "--label-column"},
      {"x,y,z\n1.5,0,1.5\n2.5,1,2.5\n3.5,1,4.5\n", "cannot tell", "--label-column"},
      {"label,a,class\n0,1,0\n1,2,1\n", "column 0 ('label'), column 2 ('class')", "--label-column"},
      {"a,b,label\n1,2,x\n1,2,y\n1,2,z\n", "3 classes", "2 outputs"},
      {"a,b,c,label\n1,2,3,0\n", "[3]", "[2]"},
      {"[{\"a\": 1}]", "input", "JSON"},
  };
  for (const auto& fault : faults) EXPECT_THAT([&] { train_on(fault[0]); }, throws("input", fault[1], fault[2]));
}

TEST(Table, WarnsOfMisspeltNames) {
  const auto warnings = [](const std::string& row) {
    return summarize(File(lengthened("colour,label\n", "red,cat\nblue,dog\n") + row).source()).notes.warnings;
  };
  EXPECT_EQ(warnings("red,dog"), Names{});
  EXPECT_THAT(warnings("Red,dog"), mentions("'Red', 'red'"));
  EXPECT_THAT(warnings("red,dog."), mentions("'dog', 'dog.'"));
  EXPECT_THAT(warnings("red,dgo"), mentions("only one sample has the class 'dgo'"));
}

TEST(Table, ABlankNeverShiftsTheLabelIntoAFeature) {
  const Preprocessing stored = train_on("1.5,2.5,0\n3.5,4.5,1\n3.5,4.5,1\n").preprocessing;
  const Numbers filled{1, 11.5 / 3};
  for (const char* text : {"1,,0\n", "1,,0\n2,,1\n"})
    EXPECT_THAT(scaled(load_inputs(File(text).source(), stored).data.slice(0, 1)), near(filled));
  EXPECT_THAT(scaled(stored.row({1.0, "", 0.0})), near(filled));
}

TEST(Table, OptionsChooseTheColumns) {
  const std::string text = "p,q,r,s\n0,1,2,1\n1,,4,0\n";
  for (const char* label : {"s", "3", "-1"}) {
    const Dataset data = train_on(text, two_by_two, {.label_columns = {label}, .ignore_columns = {"q"}}).train;
    EXPECT_EQ(values_of(data.features), (Numbers{0, 2, 1, 4}));
    EXPECT_EQ(values_of(data.targets), (Numbers{1, 0}));
  }
  const ModelSpec regressor{.input = {1}, .outputs = 2, .task = TargetKind::regress};
  const TrainingData both = train_on(text, regressor, {.label_columns = {"s", "r"}, .ignore_columns = {"1"}});
  EXPECT_EQ(values_of(both.train.targets), (Numbers{1, 2, 0, 4}));
  const Preprocessing stored = Preprocessing::from_json(both.preprocessing.to_json());
  EXPECT_EQ(values_of(load_labelled(File("r,p,s\n5,6,7\n").source(), stored).data.targets), (Numbers{7, 5}));

  EXPECT_EQ(summarize(File("7,9\n3,4\n").source({.label_columns = {"none"}, .header = true})).samples, 1);
  EXPECT_EQ(summarize(File("0,1,2,3,4\n5,6,7,8,9\n").source({.label_columns = {"none"}, .header = false})).samples, 2);
  EXPECT_THAT([&] { train_on(text, two_by_two, {.label_columns = {"t"}}); }, throws("'t'", "'p', 'q'"));
  EXPECT_THAT([&] { train_on("1.5,0\n2.5,1\n3.5,1\n", regressor); }, throws("--label-column"));
  EXPECT_THAT([&] { train_on(text, two_by_two, {.split = Split::test}); }, throws("--split applies only"));
}

class TrainedTable : public testing::Test {
 protected:
  const TrainingData trained =
      load_training(File("id,size,colour,label\n1,1,red,b\n2,3,blue,a\n3,1,red,a\n4,3,blue,b\n").source(),
                    {.input = {3}, .outputs = 2});
  const Preprocessing stored = Preprocessing::from_json(trained.preprocessing.to_json());
  const Numbers large_and_red{3, -1, 1};
};

TEST_F(TrainedTable, IsStandardisedWithOneHotText) {
  EXPECT_THAT(scaled(trained.train.slice(0, 2)), near({-1, -1, 1, 1, 1, -1}));
  EXPECT_THAT(trained.notes.remarks, mentions("('id') is an id"));
  EXPECT_EQ(stored.to_json(), trained.preprocessing.to_json());
}

TEST_F(TrainedTable, MatchesLaterTablesByNameOrPosition) {
  for (const char* text : {"size,colour\n5,red\n", "colour,note,label,size\nred,x,,5\n", "5,red\n", "9,5,red,a\n"}) {
    const File file(text);
    const LoadedData loaded = load_inputs(file.source(), stored);
    EXPECT_THAT(scaled(loaded.data), near(large_and_red)) << text;
    EXPECT_FALSE(loaded.data.targets);
    EXPECT_EQ(loaded.origins.at(0).input, file.source().path);
  }
  EXPECT_EQ(values_of(load_labelled(File("label,colour,size\nb,red,5\n").source(), stored).data.targets), Numbers{1});
  const std::vector<std::array<std::string, 2>> faults{{"size,label\n5,a\n", "'colour'"},
                                                       {"size,colour,label\n5,red,c\n", "unknown class 'c'"},
                                                       {"size,colour\n5,red\n", "no labels"},
                                                       {"9,5,red\n", "--label-column"},
                                                       {"1,2,3,5,8,9\n", "6 columns"}};
  for (const auto& fault : faults)
    EXPECT_THAT([&] { load_labelled(File(fault[0]).source(), stored); }, throws(fault[1]));
}

TEST_F(TrainedTable, TakesRowsFromSeveralThreads) {
  std::vector<Numbers> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (Numbers& result : results) threads.emplace_back([&] { result = scaled(stored.row({5.0, "red"})); });
  }
  EXPECT_THAT(results, testing::Each(near(large_and_red)));
  EXPECT_THAT(scaled(stored.row({"7", " 5 ", "red", ""})), near(large_and_red));
  EXPECT_THAT([&] { stored.row({"big", "red"}); }, throws("column 0", "'big'"));
  EXPECT_THAT([&] { stored.row({5.0}); }, throws("1 columns"));
}

}  // namespace
}  // namespace yoke::test
