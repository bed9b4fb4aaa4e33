#include "yoke/experiments/sweep/sweep_file.hpp"

#include "support/errors.hpp"
#include "support/files.hpp"

namespace yoke::detail {
namespace {

using testing::ElementsAre;

class SweepFile : public testing::Test {
 protected:
  Sweep read(const std::string& text) const {
    folder.write("m.json", R"({"input": [4], "layers": [{"type": "dense", "units": 2}]})");
    return read_sweep_file(folder.write("study.json", text));
  }
  Sweep read_with(const std::string& more) const {
    return read(R"({"models": ["m.json"], "data": "synthetic:8", )" + more + "}");
  }

  test::TemporaryFolder folder;
};

TEST_F(SweepFile, CombinesValuesInTheFilesOrder) {
  const Sweep sweep = read_with(R"("vary": {"grain": ["layer", "auto"], "STARPU_NCPU": [0, null]}, "repeats": 2.0,
      "fixed": {"lr": 1e-2, "batch": 256.0, "no-shuffle": true}, "exclude": [{"grain": "auto", "STARPU_NCPU": 0}])");
  std::vector<std::string> described(sweep.configurations.size());
  for (std::size_t i = 0; i < described.size(); ++i) described[i] = sweep.describe(sweep.configurations[i]);
  EXPECT_THAT(described, ElementsAre("m.json, grain=layer, STARPU_NCPU=0", "m.json, grain=layer, STARPU_NCPU unset",
                                     "m.json, grain=auto, STARPU_NCPU unset"));
  EXPECT_EQ(sweep.runs(), 6);
  EXPECT_EQ(sweep.fixed,
            (RunSettings{{"batch", "256"}, {"data", "synthetic:8"}, {"lr", "0.01"}, {"no-shuffle", "yes"}}));
}

TEST_F(SweepFile, ReadsWhatWindowsSaves) {
  const std::string text = "{\"models\": [\"m.json\"],\r\n\"data\": \"caf\xe9.csv\"}\r\n";
  folder.write("café.csv", "");
  std::string utf16 = "\xff\xfe";
  for (const char letter : text) utf16 += {letter, '\0'};
  EXPECT_EQ(read(text).fixed.at("data"), "café.csv");
  EXPECT_EQ(read(utf16).fixed.at("data"), "café.csv");
}

TEST_F(SweepFile, RefusalsNameTheCause) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("repeat": 2)", "did you mean 'repeats'?"},
      {R"("repeats": 0)", "from 1 to 1000"},
      {R"("repeats": 2.5)", "a whole number"},
      {R"("repeats": "3")", "a whole number"},
      {R"("timeout_s": -1)", "above 0"},
      {R"("data": "other")", "names 'data' twice"},
      {"\n\"repeats\": 2,\n", "line 3"},
      {R"("timeout_s": 1e999)", "not valid JSON"},
      {R"("fixed": {"test": "gone.csv"})", "gone.csv does not exist"},
      {R"("vary": [])", "'vary' must be an object"},
      {R"("vary": {"btach": [1]})", "did you mean 'batch'?"},
      {R"("vary": {"shard": [1]})", "did you mean 'shards'?"},
      {R"("vary": {"--batch": [1]})", "without its dashes"},
      {R"("vary": {"batch": 32})", "a list"},
      {R"("vary": {"batch": []})", "one or more"},
      {R"("vary": {"batch": [8, "8"]})", "lists '8' twice"},
      {R"("vary": {"batch": [8, 0]})", "not '0'"},
      {R"("vary": {"shards": [[192, 64]]})", "text in quotes"},
      {R"("vary": {"grain": ["fine"]})", "fine"},
      {R"("vary": {"A=B": [1]})", "neither a variable nor a flag"},
      {R"("vary": {"A": ["a\u0000"]})", "NUL"},
      {R"("vary": {"batch": [8]}, "fixed": {"batch": 8})", "both fixed and varied"},
      {R"("fixed": {"data": "synthetic:4"})", "'data' is given twice"},
      {R"("fixed": {"YOKE_CACHE": "x"})", "cannot be set"},
      {R"("fixed": {"out": "x"})", "cannot be set"},
      {R"("fixed": {"no-shuffle": 1})", "true or false"},
      {R"("vary": {"batch": [8]}, "exclude": [{"bach": 8}])", "did you mean 'batch'?"},
      {R"("vary": {"batch": [8]}, "exclude": [{"batch": 9}])", "matches no run"},
      {R"("exclude": [{"model": "m.json"}])", "nothing to run"},
      {R"("program": "m.json")", "not an executable"},
      {R"("repeats": 1000, "vary": {"A": [1, 2, 3, 4], "B": [1, 2, 3]})", "limit of 10000 runs"},
      {R"("vary": {"A": [[[[1]]]]})", "nests deeper"},
  };
  for (const auto& refusal : cases)
    EXPECT_THAT([&] { read_with(refusal.first); }, test::throws("study.json", refusal.second)) << refusal.first;
  EXPECT_THAT([&] { read("[]"); }, test::throws("must be an object"));
  EXPECT_THAT([&] { read(R"({"data": "x"})"); }, test::throws("'models' must be a list"));
  EXPECT_THAT([&] { read(R"({"models": ["m.json"]})"); }, test::throws("'data' is missing"));
  EXPECT_THAT([&] { read(R"({"models": ["gone.json"], "data": "synthetic:8"})"); }, test::throws("gone.json"));
  EXPECT_THAT([&] { read("{" + std::string(70'000, ' ') + "}"); }, test::throws("larger than 64 KiB"));
}

TEST(SweepExamples, HoldTheStudies) {
  EXPECT_EQ(read_sweep_file(test::source_path("examples/sweeps/devices_and_schedulers.json")).configurations.size(),
            14);
  EXPECT_EQ(read_sweep_file(test::source_path("examples/sweeps/batch_and_cores.json")).configurations.size(), 12);
}

}  // namespace
}  // namespace yoke::detail
