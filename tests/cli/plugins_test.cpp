#include "cli/workspace.hpp"

namespace yoke::test {
namespace {

using testing::HasSubstr;

class Plugins : public Workspace {
 protected:
  Plugins() {
    copy_file(std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../lib/libexample_plugin.so",
              path("mine.so"));
    folder.write("study/gated.json",
                 R"({"input": [4], "layers": [{"type": "gate", "units": 5}, {"type": "dense", "units": 3}]})");
  }

  const std::string train = " yoke train study/gated.json --data fruit.csv --epochs 1 ";
};

TEST_F(Plugins, GiveTheCommandTheirLayersAndPolicies) {
  EXPECT_TRUE(fails(train, "no layer type 'gate'"));
  EXPECT_TRUE(fails("STARPU_SCHED=least_copying yoke devices", "not a scheduling policy"));
  EXPECT_EQ(json_of("YOKE_PLUGINS=mine.so STARPU_SCHED=least_copying yoke devices")["scheduler"], "least_copying");
  EXPECT_THAT(
      output_of("YOKE_PLUGINS=:mine.so:./mine.so STARPU_SCHED=least_copying YOKE_STATS=1" + train + "--out m 2>&1"),
      HasSubstr("under least_copying"));
  EXPECT_THAT(contents(path("m")), HasSubstr("0.gate.weight"));
  EXPECT_THAT(output_of("YOKE_PLUGINS=mine.so yoke predict m fruit.csv"), HasSubstr("fruit.csv:0\t"));
}

TEST_F(Plugins, AreNamedWhenTheyFail) {
  EXPECT_TRUE(fails("YOKE_PLUGINS=absent.so" + train, "cannot load absent.so"));
  EXPECT_TRUE(fails("YOKE_PLUGINS=fruit.csv yoke devices", "cannot load fruit.csv"));
  EXPECT_TRUE(fails("cp mine.so twin.so; YOKE_PLUGINS=mine.so:twin.so" + train,
                    "twin.so: there is already a scheduling policy called 'least_copying'"));
}

TEST_F(Plugins, HaveAWrongGradientNamedByAnAuditWithAnyWorkers) {
  copy_file(std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../lib/libfaulty_layer.so",
            path("faulty.so"));
  folder.write("faulty.json", R"({"input": [4], "layers": [{"type": "dense", "units": 3}, {"type": "faulty"}]})");
  for (const std::string workers : {"STARPU_NCUDA=0", "YOKE_EMULATE=1,1"})
    EXPECT_TRUE(
        fails(workers + " YOKE_PLUGINS=faulty.so yoke audit faulty.json --dtype f64", "a gradient is wrong by", 1));
}

TEST_F(Plugins, ReachASweepsRunsFromTheEnvironmentOrItsFile) {
  for (const std::string name : {"inherited", "stated"}) {
    Json sweep{{"models", {"gated.json"}},
               {"data", "synthetic:8"},
               {"repeats", 1},
               {"fixed", {{"epochs", 1}, {"STARPU_SCHED", "least_copying"}}}};
    if (name == "stated") sweep["fixed"]["YOKE_PLUGINS"] = "../mine.so";
    folder.write("study/sweep.json", sweep.dump());
    output_of((name == "stated" ? "" : "YOKE_PLUGINS=mine.so ") + ("yoke sweep study/sweep.json --out " + name));
    EXPECT_THAT(contents(path(name + "/results.csv")), HasSubstr(",ok,"));
  }
}

}  // namespace
}  // namespace yoke::test
