// Tables as people have them: gaps, ids, dates, amounts and words.

#include <cmath>

#include <fmt/core.h>

#include "data/folder.hpp"

namespace yoke::test {
namespace {

TrainingData train_on(const std::string& text, const DataSource& options = {}, const ModelSpec& model = {}) {
  return load_training(File(text).source(options), model, {.scale = Scale::none});
}

/// The features of a table whose one column holds `cells`, beside labels that alternate.
Numbers column_of(const Names& cells, const DataSource& options = {}, const std::string& separator = ",") {
  std::string text = "x" + separator + "label\n";
  for (int n = 0; const std::string& cell : cells) text += fmt::format("\"{}\"{}{}\n", cell, separator, n++ % 2);
  return values_of(train_on(text, options).train.features);
}

TEST(Gaps, AreFilledWithTheMeanOfTheTrainingRows) {
  for (const char* gap : {"", "NA", "N/A", "NaN", "null", "?", "#N/A"})
    EXPECT_EQ(column_of({"2", gap, "7"}), (Numbers{2, 4.5, 7})) << gap;

  const File file("x,label\n1,0\n2,0\n4,0\n8,0\n16,1\n32,1\n64,1\n128,1\n");
  const TrainingData data = load_training(file.source(), {}, {.validation = 0.5});
  const LoadedData later = load_inputs(File("id,x\n1,NA\n").source(), stored(data));
  EXPECT_THAT(scaled(later.data), near({0})) << "the held-out rows do not count";
  EXPECT_THAT(later.notes.remarks, mentions("1 missing value filled"));
  EXPECT_THAT(scaled(stored(data).row({NAN})), near({0}));
}

TEST(Gaps, AmongWordsAreOneCategory) { EXPECT_EQ(column_of({"a", "NA", "", "a"}), (Numbers{0, 1, 1, 0, 1, 0, 0, 1})); }

TEST(Gaps, AreRefusedForBareWeights) {
  const Preprocessing bare({.input = {2}, .outputs = 2}, Scale::none);
  EXPECT_THAT([&] { load_inputs(File("a,b\n1,2\n3,\n").source(), bare); }, throws("line 3, column 1", "missing"));
}

TEST(Gaps, InTheLabelLeaveTheRowOut) {
  for (const char* rows : {"1,off\n2,NA\n3,on\n4,\n", "1,0\n2,?\n3,1\n4,NaN\n"}) {
    const TrainingData data = train_on(std::string("x,label\n") + rows);
    EXPECT_EQ(values_of(data.train.features), (Numbers{1, 3}));
    EXPECT_EQ(data.train.classes.size(), 2);
    EXPECT_THAT(data.notes.remarks, mentions("2 rows without a label"));
  }
  EXPECT_EQ(train_on("x,label\n1,EU\n2,NA\n", {}, {.classes = {"EU", "NA"}}).train.size(), 2);
}

TEST(Gaps, KeepTheirRowInAPrediction) {
  const Preprocessing prepared = stored(train_on("a,b,label\n1,2,0\n3,6,1\n"));
  EXPECT_EQ(scaled(load_inputs(File("a,b\n0,0\n,\n\n9,9\n,\n").source(), prepared).data), (Numbers{0, 0, 2, 4, 9, 9}));
}

TEST(Amounts, WithOneReadingAreNumbers) {
  EXPECT_EQ(column_of({"$3,100.50", "$20", "-$4", "($1,000)", "5-"}), (Numbers{3100.5, 20, -4, -1000, -5}));
  EXPECT_EQ(column_of({"1.234,5 €", "2.000", "7"}), (Numbers{1234.5, 2000, 7}));
  EXPECT_EQ(column_of({"1,234,567", "1,234", "1,50,000"}), (Numbers{1234567, 1234, 150000}));
  EXPECT_EQ(column_of({"1 234,5", "1\u202f000", "2'500"}), (Numbers{1234.5, 1000, 2500}));
  EXPECT_EQ(column_of({"50%", "12.5 %", "0"}), (Numbers{0.5, 0.125, 0}));
  EXPECT_EQ(values_of(train_on("a\tb\tlabel\n1.250\t0,5\t0\n980\t1,5\t1\n").train.features),
            (Numbers{1250, 0.5, 980, 1.5}));
}

TEST(Amounts, WithTwoReadingsNeedTheFlagOnce) {
  for (const auto& [cell, separator] : {std::pair("3,715", ";"), {"3.715", ";"}, {"3,715", ","}}) {
    EXPECT_THAT([&] { column_of({cell, "860"}, {}, separator); }, throws("line 2", cell, "--decimal"));
    const bool has_comma = cell[1] == ',';
    EXPECT_EQ(column_of({cell, "860"}, {.decimal = Decimal::point}, separator)[0], has_comma ? 3715 : 3.715);
    EXPECT_EQ(column_of({cell, "860"}, {.decimal = Decimal::comma}, separator)[0], has_comma ? 3.715 : 3715);
  }
  const Preprocessing prepared = stored(train_on("x;label\n3.715;0\n860;1\n", {.decimal = Decimal::comma}));
  EXPECT_EQ(scaled(load_inputs(File("id;x\n1;2.500\n").source(), prepared).data), Numbers{2500});
  EXPECT_EQ(scaled(load_inputs(File("id,x\n1,2.500\n").source(), prepared).data), Numbers{2.5});
  EXPECT_EQ(scaled(prepared.row({2.125})), Numbers{2.125});
}

TEST(Dates, AreSecondsHoweverTheyAreSpelt) {
  constexpr double day = 1'710'374'400;  // 14 March 2024
  for (const char* date :
       {"2024-03-14", "2024/3/14", "14/03/2024", "3/14/2024", "14.03.24", "14 Mar 2024", "14-Mar-24", "March 14, 2024",
        "2024-03-14T02:00:00+02:00", "2024-03-14 00:00:00.000Z", "3/14/24 12:00 AM"})
    EXPECT_EQ(column_of({date, "1970-01-01 00:01:30.5"}), (Numbers{day, 90.5})) << date;
  EXPECT_THAT([] { column_of({"2024-02-01", "2024-02-02", "2024-02-30"}); }, throws("line 4", "not a date"));
  EXPECT_EQ(column_of({"1.2.3", "1.2.4"}), (Numbers{1, 0, 0, 1})) << "versions are words";
}

TEST(Dates, WithTwoReadingsNeedTheFlagOnce) {
  const Names cells{"01/02/1970", "01/01/1970"};
  EXPECT_THAT([&] { column_of(cells); }, throws("'01/02/1970'", "--date-order"));
  EXPECT_EQ(column_of(cells, {.date_order = DateOrder::mdy}), (Numbers{86400, 0}));
  EXPECT_THAT([] { column_of({"13/01/1970", "01/13/1970"}); }, throws("line 3", "order of day and month"));
  const Preprocessing prepared = stored(train_on("on,label\n01/02/1970,0\n13/01/1970,1\n"));
  EXPECT_EQ(scaled(prepared.row({"02/01/1970"})), Numbers{86400});
}

TEST(Categories, KeepTheirSpelling) {
  const TrainingData data = train_on("bin,label\n010,2.5\n10,2.50\np,p\nq,q\nr,r\n");
  EXPECT_EQ(data.train.classes, (Names{"2.5", "2.50", "p", "q", "r"}));
  EXPECT_EQ(data.train.features.shape(), (Shape{5, 5}));
  EXPECT_EQ(scaled(load_inputs(File("bin\n010\n10\n").source(), stored(data)).data),
            (Numbers{1, 0, 0, 0, 0, 0, 1, 0, 0, 0}));
  EXPECT_EQ(values_of(load_labelled(File("bin,label\np,2.50\n").source(), stored(data)).data.targets), Numbers{1});

  std::string late = "bin,label\n";
  for (int n = 0; n < 300; ++n) late += n < 200 ? (n % 2 ? "01,0\n" : "1,1\n") : "3+,0\n";
  EXPECT_EQ(train_on(late).train.features.shape(), (Shape{300, 3})) << "the first word comes after many numbers";
}

TEST(Categories, AreOneWhateverTheirUnicodeFormOrASpreadsheetsCase) {
  const TrainingData data = train_on("paid,label\nTrue,ni\u00f1o\nFalse,nin\u0303o\nTRUE,adult\n");
  EXPECT_EQ(data.train.classes, (Names{"adult", "ni\u00f1o"}));
  EXPECT_EQ(values_of(data.train.features), (Numbers{0, 1, 1, 0, 0, 1}));
  EXPECT_EQ(scaled(stored(data).row({"FALSE"})), (Numbers{1, 0}));
}

TEST(Categories, ThatAreNewGiveZerosAndACount) {
  const LoadedData loaded =
      load_inputs(File("port\nCork\nBrest\nCork\n").source(), stored(train_on("port,label\nBrest,0\nGdansk,1\n")));
  EXPECT_EQ(scaled(loaded.data), (Numbers{0, 0, 1, 0, 0, 0}));
  EXPECT_THAT(loaded.notes.warnings, mentions("in 2 rows"));
  EXPECT_THAT(loaded.notes.warnings, mentions("'Cork'"));
}

TEST(Categories, AreHeldAsIndicesWhenTheyAreMany) {
  std::string text = "shop,time,label\n";
  for (int n = 0; n < 6000; ++n)
    text += "s" + std::to_string(1000 + n % 2000) + "," + std::to_string(1'700'000'000 + n) + ",0\n";
  const File file(text);
  const TrainingData streamed = load_training(file.source(), {.outputs = 2}, {.validation = 0.1});
  const TrainingData resident =
      load_training(file.source({.stream = Streaming::no}), {.outputs = 2}, {.validation = 0.1});
  ASSERT_TRUE(streamed.train.stream && !resident.train.stream);
  EXPECT_EQ(streamed.train.features.shape(), (Shape{0, 2001}));
  EXPECT_EQ(scaled(streamed.train.slice(4321, 3).resident()), scaled(resident.train.slice(4321, 3)));
  EXPECT_EQ(scaled(streamed.validation.slice(7, 2).resident()), scaled(resident.validation.slice(7, 2)));
  EXPECT_EQ(streamed.fingerprint, resident.fingerprint);
}

TEST(Columns, OfIdsAndFreeTextAreDroppedUnlessKept) {
  const auto width = [](const std::string& name, const auto& cell_of, const DataSource& options = {}) {
    std::string text = name + ",x,label\n";
    for (int n = 0; n < 12; ++n) text += cell_of(n) + "," + std::to_string(n % 3) + "," + std::to_string(n / 6) + "\n";
    return train_on(text, options).train.features.shape()[1];
  };
  const auto counter = [](int n) { return std::to_string(n + 1); };
  const auto scattered = [](int n) { return std::to_string(n * n + 40); };
  for (const char* name : {"index", "PatientId", "order_id", "ID_client"}) EXPECT_EQ(width(name, scattered), 1) << name;
  for (const char* name : {"RowNumber", "Serial No.", "custid"}) EXPECT_EQ(width(name, counter), 1) << name;
  for (const char* name : {"paid", "room_number", "age"}) EXPECT_EQ(width(name, scattered), 2) << name;
  EXPECT_EQ(width("store_id", [](int n) { return std::to_string(n % 4); }), 2);
  EXPECT_EQ(width("mass_index", [](int n) { return std::to_string(n) + ".5"; }), 2);
  EXPECT_EQ(width("index", counter, {.keep_columns = {"index"}}), 2);
  const auto remark = [](int n) { return "seen by crew " + std::to_string(n); };
  EXPECT_EQ(width("remark", remark), 1);
  EXPECT_EQ(width("remark", remark, {.keep_columns = {"remark"}}), 13);
}

TEST(Columns, ThatLeaveNothingToLearnFromAreRefused) {
  std::string faces = "mood,values,part,label\n";
  for (int n = 0; n < 14; ++n) faces += "5,1 2 3 4 5 " + std::to_string(n) + ",dev," + std::to_string(n % 2) + "\n";
  EXPECT_THAT([&] { summarize(File(faces).source()); }, throws("no feature varies", "dropped: 'values'"));
  EXPECT_THAT([&] { train_on("id,label\n1,0\n2,1\n"); }, throws("no feature varies", "dropped: 'id'"));
}

TEST(Columns, ExplainAShapeThatDoesNotFit) {
  EXPECT_THAT(
      [] { train_on("id,on,port,label\n1,2020-05-01,a,0\n2,2020-05-02,b,1\n", {}, {.input = {2}, .outputs = 2}); },
      throws("[3]", "'on' gives 1, 'port' gives 2; dropped: 'id'"));
}

TEST(Rows, EndAboveATotal) {
  const TrainingData data = train_on("shop,x,target\na,1,5\nb,2,6\nTotal,3,11\n", {}, {.task = TargetKind::regress});
  EXPECT_EQ(values_of(data.train.features), (Numbers{1, 0, 1, 0, 1, 2}));
  EXPECT_EQ(train_on("kind,label\ntotal,0\npartial,1\ntotal,0\n").train.size(), 3);
}

TEST(Separator, IsTheOneOnWhichTheHeaderAndTheRowsAgree) {
  EXPECT_EQ(summarize(File("size,note,label\n1,sent on 12 May at 9,a\n2,\"fine, thanks\",b\n").source()).classes,
            (Names{"a", "b"}));
  EXPECT_EQ(summarize(File("label,tags\n0,1;2;3\n1,4;5;6\n").source()).shape, Shape{2});
  EXPECT_EQ(summarize(File("Made, by us\nfor you, today\nsize;label\n1,5;0\n2,5;1\n").source()).mean, 2);
  const File torn("a,b;c\na,d;e\nf,b;c\n");
  EXPECT_THAT([&] { summarize(torn.source()); }, throws("--separator"));
  EXPECT_EQ(summarize(torn.source({.label_columns = {"1"}, .header = false, .separator = ';'})).classes,
            (Names{"c", "e"}));
}

TEST(Label, MayHaveNearlyAsManyClassesAsRows) {
  std::string text;
  for (int n = 0; n < 30; ++n) text += std::string(1, 'A' + n % 26) + "," + std::to_string(n) + ".5\n";
  EXPECT_EQ(train_on(text).train.classes.size(), 26);
}

TEST(Label, IsNotGuessedAmongSeveralCandidates) {
  const std::string rows = "1.5,0,left\n2.5,1,right\n3.5,1,left\n";
  EXPECT_THAT([&] { train_on("speed,won,hand\n" + rows); }, throws("'won'", "'hand'", "--label-column"));
  EXPECT_EQ(train_on("speed,won,hand\n" + rows, {.ignore_columns = {"won"}}).train.classes, (Names{"left", "right"}));
}

TEST(FirstRow, OfKnownCategoriesIsNoHeader) {
  const Preprocessing trained = stored(load_training(
      File("sunny,hot,no\nrain,mild,yes\nsunny,mild,no\nrain,hot,yes\n").source({.label_columns = {"2"}}), {}));
  EXPECT_EQ(load_inputs(File("sunny,hot\nrain,mild\n").source(), trained).data.size(), 2);
  EXPECT_EQ(load_inputs(File("sunny,hot\n").source(), trained).data.size(), 1);
  EXPECT_EQ(load_inputs(File("sky,air\nrain,mild\n").source(), trained).data.size(), 1);
}

TEST(FirstRow, IsNotTheEmptyOneBelowATitle) {
  const Preprocessing trained =
      stored(load_training(File("0.5,1.5,p\n2.5,3.5,q\n").source({.label_columns = {"2"}}), {}));
  EXPECT_EQ(values_of(load_inputs(File("Report,,\n,,\n4.5,5.5,p\n6.5,7.5,q\n").source(), trained).data.features),
            (Numbers{4.5, 5.5, 6.5, 7.5}));
}

TEST(FirstRow, MayEndWithAnEmptyCell) {
  const File table("red,1,\nblue,2,3\nred,4,5\n");
  const Dataset data = load_training(table.source({.label_columns = {"0"}}), {}, {.scale = Scale::none}).train;
  EXPECT_EQ(values_of(data.features), (Numbers{1, 4, 2, 3, 4, 5}));
}

}  // namespace
}  // namespace yoke::test
