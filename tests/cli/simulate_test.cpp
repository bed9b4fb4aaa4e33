#include <fmt/core.h>

#include "cli/workspace.hpp"

namespace yoke::test {
namespace {

using testing::HasSubstr;
using testing::Not;

std::filesystem::path library(const std::string& name) {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../lib" / name;
}

std::string gpt(int blocks, int width, int heads, int words = 50304) {
  Json layers{{{"type", "embedding"}, {"tokens", words}, {"features", width}},
              {{"type", "position_embedding"}, {"steps", 1024}}};
  const Json norm{{"type", "layer_norm"}};
  const auto dense = [](int units) { return Json{{"type", "dense"}, {"units", units}}; };
  for (int block = 0; block < blocks; ++block) {
    layers.push_back(
        {{"type", "residual"}, {"layers", {norm, {{"type", "attention"}, {"heads", heads}, {"causal", true}}}}});
    layers.push_back({{"type", "residual"}, {"layers", {norm, dense(4 * width), {{"type", "gelu"}}, dense(width)}}});
  }
  layers.insert(layers.end(), {norm, dense(words)});
  return Json{{"input", {1024}}, {"layers", layers}}.dump();
}

/// plain.json has round figures, and only flops and copies take time on it.
class MachineFile : public Workspace {
 protected:
  MachineFile() {
    Json processors{
        {"count", 2},     {"memory_gib", 1}, {"gflops", {{"f32", 1}}}, {"memory_gb_per_s", 1e9}, {"task_us", 0},
        {"handle_us", 0}, {"call_us", 0}};
    plain["cpu"] = processors;
    processors["count"] = 1;
    plain["gpu"] = processors;
    plain["host_link"] = {{"gb_per_s", 0.1}, {"latency_us", 50}};
    folder.write("plain.json", plain.dump());
    folder.write("wide.json", R"({"input": [1000], "layers": [{"type": "dense", "units": 1024}, {"type": "relu"},
                                                              {"type": "dense", "units": 10}]})");
    copy(source_path("examples/machines"), folder.path());
  }

  // Two passes of the first layer, whose input needs no gradient, and three products of the last.
  static constexpr double flops = 2.0 * 16 * 1024 * (2 * 1000 + 3 * 10);
  const std::string wide = " yoke simulate wide.json --machine plain.json --batch 16 --grain layer ";
  Json plain;
};

TEST_F(MachineFile, IsRefusedWithTheKeyThatIsWrong) {
  const auto refused = [&](const std::string& patch, const std::string& cause) {
    Json changed = plain;
    changed.merge_patch(Json::parse(patch));
    folder.write("plain.json", changed.dump());
    return fails(wide, cause);
  };
  EXPECT_TRUE(refused(R"({"cpu": null})", "'cpu' is missing"));
  EXPECT_TRUE(refused(R"({"host_link": null})", "'host_link' is missing"));
  EXPECT_TRUE(refused(R"({"gpus": 1})", "did you mean 'gpu'?"));
  EXPECT_TRUE(refused(R"({"gpu": 3})", "'gpu' must be an object"));
  EXPECT_TRUE(refused(R"({"gpu": {"count": 9}})", "'gpu.count' must be a number from 0 to 8"));
  EXPECT_TRUE(refused(R"({"cpu": {"count": 1.5}})", "'cpu.count' must be a whole number"));
  EXPECT_TRUE(refused(R"({"cpu": {"name": 1}})", "'cpu.name' must be text"));
  EXPECT_TRUE(refused(R"({"cpu": {"gflops": {"f32": 0}}})", "'cpu.gflops.f32' must be a number"));
  EXPECT_TRUE(refused(R"({"gpu": {"timings": [{"call": "a", "us": "1", "bytes": 0}]}})", "'gpu.timings.0.us' must be"));
  EXPECT_TRUE(refused(R"({"gpu": {"timings": [{"call": "a", "bytes": 0, "flops": {}}]}})", "must have one type"));
  folder.write("plain.json", plain.dump());
  EXPECT_TRUE(fails(wide + "--set gpu.memory=1", "unknown key 'gpu.memory'"));
  EXPECT_TRUE(fails(wide + "--set cpu.count.x=1", "unknown key 'cpu.count.x'"));
  EXPECT_TRUE(fails(wide + "--set gpu.count", "not a key and a number"));
  EXPECT_TRUE(fails("yoke simulate wide.json", "needs --machine"));
  EXPECT_TRUE(fails("yoke simulate wide.json --machine absent.json", "absent.json: it cannot be opened"));
  EXPECT_TRUE(fails("yoke simulate wide.json --machine fruit.csv", "machine file fruit.csv"));
  EXPECT_TRUE(fails("YOKE_EMULATE=1,2 yoke calibrate model.json --machine-out here.json", "cannot be described"));
}

TEST_F(MachineFile, IsCheckedBeforeASweepStarts) {
  const auto refused = [&](const std::string& settings, const std::string& cause) {
    folder.write("sweep.json", R"({"models": ["wide.json"], )" + settings + "}");
    return fails("yoke sweep sweep.json --out results", cause);
  };
  EXPECT_TRUE(refused(R"("vary": {"machine": ["plain.json", "absent.json"]})", "absent.json: it cannot be opened"));
  EXPECT_TRUE(refused(R"("fixed": {"machine": "plain.json"}, "vary": {"gpu.count": [1, 9]})", "with gpu.count=9"));
  EXPECT_TRUE(refused(R"("fixed": {"machine": "plain.json", "epochs": 2})", "--epochs does not apply"));
  EXPECT_TRUE(refused(R"("fixed": {"machine": "plain.json"}, "data": "fruit.csv")", "'data' does not apply"));
}

class Simulate : public MachineFile {
 protected:
  void SetUp() override {
    if (!exists(library("libyoke_simulator.so"))) GTEST_SKIP() << "no simulator; run scripts/setup --simulator";
  }

  /// A step on the cores, without the microsecond in which a simulated worker looks for each task.
  double work_us(const std::string& line) const {
    const Json report = json_of(line);
    return report["step_us"].get<double>() - report["tasks"]["cpu"].get<double>();
  }

  /// StarPU takes no task to be shorter than 0.01 us.
  static constexpr double empty_tasks_us = 0.2;
};

TEST_F(Simulate, TakesTheTimeOfTheFlopsAndTheOverheads) {
  const std::string one_core = wide + "--set gpu.count=0 --set cpu.count=1 ";
  const Json bare = json_of(one_core);
  EXPECT_NEAR(work_us(one_core), flops / 1e3, empty_tasks_us);
  EXPECT_EQ(bare["tasks"]["cuda"], 0);
  EXPECT_EQ(bare["bytes_moved"], 0);
  EXPECT_EQ(bare["timed_share"], 0);
  EXPECT_NEAR(work_us(one_core + "--set cpu.task_us=7 --set cpu.call_us=3"),
              flops / 1e3 + 10 * bare["tasks"]["cpu"].get<double>(), 1e-3);
  const std::string f64 = one_core + "--dtype f64 ";
  EXPECT_NEAR(work_us(f64), flops / 1e3, empty_tasks_us);
  EXPECT_NEAR(work_us(f64 + "--set cpu.gflops.f64=0.5"), 2 * flops / 1e3, empty_tasks_us);
  EXPECT_NEAR(work_us(wide + "--set gpu.count=0 --set cpu.count=4 --shards 16@team"), flops / 4e3, empty_tasks_us);
}

TEST_F(Simulate, PrefersACallsTimingToItsRates) {
  plain["cpu"]["timings"][0] = {{"call", "relu_forward f32[16384] f32[16384]"}, {"us", 500}, {"bytes", 131072}};
  for (int unused = 1; unused < 1000; ++unused)
    plain["cpu"]["timings"][unused] = {{"call", std::to_string(unused)}, {"us", 1}, {"bytes", 1}};
  folder.write("plain.json", plain.dump());
  const std::string one_core = wide + "--set gpu.count=0 --set cpu.count=1";
  EXPECT_NEAR(work_us(one_core), flops / 1e3 + 500, empty_tasks_us);
  EXPECT_NEAR(json_of(one_core)["timed_share"], 500 / (flops / 1e3 + 500), 1e-6);
}

TEST_F(Simulate, ScalesTheMostSimilarTimingToOtherShapesAndRates) {
  plain["cpu"]["timings"] = {{{"call", "relu_forward f32[8192] f32[8192]"}, {"us", 500}, {"bytes", 65536}},
                             {{"call", "relu_forward f32[64] f32[64]"}, {"us", 400}, {"bytes", 512}},
                             {{"call", "relu_forward f64[16384] f64[16384]"}, {"us", 9}, {"bytes", 262144}}};
  folder.write("plain.json", plain.dump());
  const std::string one_core = wide + "--set gpu.count=0 --set cpu.count=1 ";
  EXPECT_NEAR(work_us(one_core), flops / 1e3 + 1000, empty_tasks_us);
  EXPECT_EQ(json_of(one_core)["timed_share"], 0);
  EXPECT_NEAR(work_us(one_core + "--set cpu.memory_gb_per_s=2.5e8"), flops / 1e3 + 4000, empty_tasks_us);

  plain["cpu"]["timings"][1]["us"] = 0.5;
  plain["cpu"]["timings"][2] = {{"call", "relu_forward f32[1024] f32[1024]"}, {"us", 10}, {"bytes", 8192}};
  folder.write("plain.json", plain.dump());
  EXPECT_NEAR(work_us(one_core), flops / 1e3 + 160, empty_tasks_us) << "the nearest timing is now an outlier";
}

TEST_F(Simulate, CopiesAtTheSpeedOfTheLink) {
  folder.write("placement.json", R"({"1.forward": "cuda0"})");
  const std::string line = "STARPU_SCHED=fixed YOKE_PLACEMENT=placement.json" + wide + "--set gpu.call_us=1e5 ";
  const Json report = json_of(line);
  constexpr double bytes = 16 * 1024 * 4;
  EXPECT_EQ(report["tasks"]["cuda"], 1);
  EXPECT_EQ(report["bytes_moved"], 2 * bytes);
  EXPECT_NEAR(work_us(line + "--set host_link.gb_per_s=0.05") - work_us(line), 2 * bytes / 100, 1e-2);
  EXPECT_NEAR(work_us(line + "--set host_link.latency_us=80") - work_us(line), 2 * 30, 1e-2);
}

TEST_F(Simulate, PlansForTheFasterDevice) {
  const std::string planned = "yoke simulate wide.json --machine plain.json --batch 16 ";
  const Json fast = json_of(planned + "--set gpu.gflops.f32=100");
  EXPECT_EQ(fast["tasks"], (Json{{"cpu", 0}, {"cuda", 1}}));
  EXPECT_NEAR(fast["workers"][0]["busy_us"], flops / 1e5, 1e-3);
  EXPECT_LT(fast["step_us"], flops / 1e5 + 1) << "one task does several steps, and shares its overhead among them";
  EXPECT_EQ(json_of(planned + "--set gpu.gflops.f32=0.01")["tasks"]["cuda"], 0);
  EXPECT_EQ(json_of("STARPU_NCUDA=0 " + planned + "--set gpu.gflops.f32=100")["tasks"]["cuda"], 0);
  EXPECT_TRUE(fails("STARPU_NCPU=3 " + planned, "more than the described machine's 2 cores"));
  EXPECT_TRUE(fails("STARPU_NCPU=0 STARPU_NCUDA=0 " + planned, "no worker"));
  EXPECT_TRUE(fails("YOKE_EMULATE=1,2 " + planned, "does not apply"));
  EXPECT_TRUE(fails("YOKE_GPU_SMS=8 " + planned, "does not apply"));
  EXPECT_TRUE(fails("STARPU_FXT_TRACE=1 " + planned, "does not apply"));
}

TEST_F(Simulate, RepeatsExactlyUnderEachPolicyAndTellsThemApart) {
  const std::string layers = fmt::format(" yoke simulate {} --machine laptop.json --batch 64 --grain layer --shards 8",
                                         source_path("examples/models/two_conv.json").string());
  std::map<std::string, double> times;
  for (const std::string policy : {"dmda", "eager", "random", "heteroprio", "modular-heft", "lookahead"}) {
    const std::string line = fmt::format("STARPU_SCHED={}{}", policy, layers);
    const Json report = json_of(line);
    EXPECT_EQ(json_of(line), report) << policy;
    times[policy] = report["step_us"];
  }
  // eager ignores how much faster the GPU is.
  for (const std::string policy : {"dmda", "heteroprio", "modular-heft", "lookahead"})
    EXPECT_LT(times[policy], times["eager"]) << policy;
}

TEST_F(Simulate, LookaheadBeatsDmdaOnSeveralGpusAndFollowsItWhereItCannotGain) {
  const auto against_dmda = [&](const std::string& model, const std::string& flags) {
    const std::string line =
        fmt::format(" yoke simulate {} {}", source_path("examples/models/" + model).string(), flags);
    return json_of("STARPU_SCHED=lookahead" + line)["step_us"].get<double>() / json_of(line)["step_us"].get<double>();
  };
  EXPECT_LT(against_dmda("unet.json", "--machine four_gpus.json --batch 64 --grain layer --shards 2"), 0.85);
  EXPECT_LT(against_dmda("basic_cnn.json", "--machine laptop.json --batch 64 --grain layer --shards 4"), 0.85);
  EXPECT_LT(against_dmda("lstm.json", "--machine h100.json --batch 64 --grain layer --shards 1"), 1.03);
}

TEST_F(Simulate, LeavesHeteroprioEveryTaskThoughAPlanNeedsFewCores) {
  const std::string line =
      wide + "--shards 1 --set cpu.count=8 --set gpu.gflops.f32=1000 --set host_link.gb_per_s=1000";
  EXPECT_LT(json_of("STARPU_SCHED=heteroprio" + line)["step_us"], flops / 1e3 / 10) << "a tenth of a core's time";
}

TEST_F(Simulate, RunsAPluginsPolicy) {
  // The weights are prefetched, so that policy finds nothing missing on its first candidate, however slow it is.
  const std::string line = wide + "--set gpu.gflops.f32=0.01";
  EXPECT_GT(json_of(line)["tasks"]["cpu"], 0);
  const Json own = json_of(
      fmt::format("YOKE_PLUGINS={} STARPU_SCHED=least_copying{}", library("libexample_plugin.so").string(), line));
  EXPECT_EQ(own["scheduler"], "least_copying");
  EXPECT_EQ(own["bytes_moved"], 0);
  EXPECT_EQ(own["tasks"]["cpu"], 0);
}

TEST_F(Simulate, RunsHeft) {
  // Four equal shards on two cores and a GPU that is twice as fast: HEFT must use all three.
  const std::string line =
      fmt::format("YOKE_PLUGINS={} STARPU_SCHED=heft{}", library("libheft.so").string(), wide) +
      "--shards 4 --set cpu.count=3 --set gpu.gflops.f32=2 --set host_link.gb_per_s=1000 --set host_link.latency_us=0";
  EXPECT_NEAR(json_of(line)["step_us"], flops / 4e3, 0.05 * flops / 4e3);
}

TEST_F(Simulate, PlansAndRunsAStepThatOverflowsTheGpuWithoutItsMemory) {
  folder.write("gpt.json", gpt(12, 1280, 20));
  const std::string line = "yoke simulate gpt.json --machine h100.json --batch 4 --dtype bf16 --optimizer adamw ";
  const Json roomy = json_of(line);
  EXPECT_EQ(roomy["bytes_moved"], 0);
  const Outcome outcome = run(line + "--set gpu.memory_gib=5 --json");
  const Json tight = Json::parse(outcome.out);
  EXPECT_THAT(outcome.err, HasSubstr("of weights and state"));
  EXPECT_EQ(json_of("YOKE_TRACE=shifts-the-heap.json " + line + "--set gpu.memory_gib=5"), tight);
  EXPECT_GT(tight["bytes_moved"], 1e8);
  EXPECT_GT(tight["step_us"], roomy["step_us"]);
  EXPECT_LT(peak_megabytes(line + "--set gpu.memory_gib=5"), 700) << "the weights alone take 1.4 GB";
  EXPECT_GT(json_of(line + "--set gpu.memory_gib=5 --set host_link.gb_per_s=5")["step_us"], tight["step_us"]);
  EXPECT_GT(json_of(line + "--set gpu.memory_gib=5 --set cpu.shared_gb_per_s=5")["step_us"], tight["step_us"]);
  EXPECT_TRUE(fails(line + "--set gpu.memory_gib=5 --set cpu.memory_gib=2", "out of memory", 1));
}

TEST_F(Simulate, CoresShareTheUpdatesWithTheGpuAndBeatEitherSide) {
  folder.write("gpt.json", gpt(36, 1280, 20));
  const auto step_us = [&](const std::string& variables) -> double {
    return json_of(variables +
                   " yoke simulate gpt.json --machine h100.json --batch 4 "
                   "--shards 4@cuda --dtype bf16 --optimizer adamw --set gpu.memory_gib=10")["step_us"];
  };
  for (const std::string cores : {"STARPU_NCPU=4", "STARPU_NCPU=15"}) {
    const double better_side = std::min(step_us(cores + " YOKE_UPDATES=cpu"), step_us(cores + " YOKE_UPDATES=cuda"));
    EXPECT_LT(1.05 * step_us(cores), better_side) << cores;
  }
  const double dmda = step_us("STARPU_SCHED=dmda");
  EXPECT_LT(dmda, step_us("STARPU_SCHED=dmdar")) << "no worker should wait for data while it has other work";
  EXPECT_LT(step_us("STARPU_SCHED=lookahead"), 1.03 * dmda);
}

TEST_F(Simulate, SharedUpdatesAreNoSlowerThanOnEitherSide) {
  folder.write("gpt.json", gpt(36, 1280, 20, 25152));
  folder.write("large-tables.json", gpt(12, 1280, 20));
  Json few_tokens = Json::parse(gpt(36, 1280, 20));
  few_tokens["layers"][0]["tokens"] = 512;
  folder.write("few-tokens.json", few_tokens.dump());
  const std::map<std::string, double> most_of_either_side{
      {"gpt.json --set gpu.memory_gib=10", 1},  // the cores would only just keep up
      {"gpt.json --set gpu.memory_gib=10 --set cpu.count=2", 1},
      {"gpt.json --set gpu.memory_gib=10 --clip-norm 1", 1},
      {"few-tokens.json --set gpu.memory_gib=10 --set cpu.count=5 --set cpu.shared_gb_per_s=40", 1},  // far behind
      {"large-tables.json --set gpu.memory_gib=5", 0.9}};  // the GPU's link is full
  for (const auto& [setting, most] : most_of_either_side) {
    const std::string line =
        " yoke simulate " + setting + " --machine h100.json --batch 4 --shards 4@cuda --dtype bf16 --optimizer adamw";
    const double shared = json_of(line)["step_us"];
    for (const std::string side : {"YOKE_UPDATES=cpu", "YOKE_UPDATES=cuda"})
      EXPECT_LE(shared, most * json_of(side + line)["step_us"].get<double>()) << side << line;
  }
}

TEST_F(Simulate, WithClippingTheForwardPassDoesNotWaitForAllUpdates) {
  folder.write("gpt.json", gpt(36, 1280, 20, 4096));
  const std::string line =
      " YOKE_UPDATES=cpu yoke simulate gpt.json --machine h100.json --batch 32 --shards 32@cuda --dtype bf16 "
      "--optimizer adamw --clip-norm 1 --set gpu.memory_gib=9";
  const double in_order_of_arrival = json_of("STARPU_SCHED=dmdar" + line)["step_us"];
  EXPECT_LT(json_of(line)["step_us"], 0.97 * in_order_of_arrival);
}

TEST_F(Simulate, FourGpusShareAGptAndSumItsGradientsMeanwhile) {
  folder.write("gpt.json", gpt(12, 768, 12));
  const std::string line = "yoke simulate gpt.json --machine four_gpus.json --dtype bf16 --optimizer adamw ";
  const double alone = json_of(line + "--batch 16 --set gpu.count=1")["step_us"];
  const Json four = json_of(line + "--batch 64");
  EXPECT_THAT(four["plan"]["settings"], HasSubstr("16@cuda0,16@cuda1,16@cuda2,16@cuda3"));
  EXPECT_GT(alone / four["step_us"].get<double>(), 0.85);
}

TEST_F(Simulate, UsesTheTimingsThatCalibrateWrote) {
  const std::string step = " model.json --batch 8 --grain layer --shards 1 ";
  output_of("STARPU_NCPU=1 STARPU_NCUDA=0 yoke calibrate" + step + "--machine-out here.json");
  const Json machine = Json::parse(contents(path("here.json")));
  EXPECT_EQ(machine["cpu"]["count"], 1);
  EXPECT_GT(machine["cpu"]["shared_gb_per_s"], 0);
  EXPECT_FALSE(machine.contains("gpu"));
  EXPECT_EQ(json_of("yoke simulate" + step + "--machine here.json")["timed_share"], 1);
  EXPECT_LT(json_of("yoke simulate wide.json --machine here.json")["timed_share"], 0.5);

  const std::string more =
      "STARPU_NCPU=1 STARPU_NCUDA=0 yoke calibrate wide.json --grain layer --shards 1 --machine-out ";
  output_of(more + "here.json");
  EXPECT_EQ(json_of("yoke simulate" + step + "--machine here.json")["timed_share"], 1);
  EXPECT_EQ(json_of("yoke simulate wide.json --grain layer --shards 1 --machine here.json")["timed_share"], 1);
  EXPECT_TRUE(fails(more + "plain.json", "names a description of described cpu with described gpu"));
  EXPECT_EQ(contents(path("plain.json")), plain.dump());
}

TEST_F(Simulate, SweepsMachinesLinksAndMemoriesWithIdenticalResults) {
  folder.write("sweep.json", R"({"models": ["wide.json"], "fixed": {"batch": 16, "shards": "8@cuda,8@cpu"},
    "vary": {"machine": ["plain.json", "laptop.json"], "host_link.gb_per_s": [1, 2], "gpu.memory_gib": [1]}})");
  output_of("yoke sweep sweep.json --out first; yoke sweep sweep.json --out second");
  const std::string table = contents(path("first/results.csv"));
  EXPECT_EQ(contents(path("second/results.csv")), table);
  const double step_us = json_of(
      "yoke simulate wide.json --machine laptop.json --batch 16 --shards 8@cuda,8@cpu "
      "--set host_link.gb_per_s=2")["step_us"];
  EXPECT_THAT(table, HasSubstr(fmt::format("laptop.json,2,1,wide.json,0,ok,{:.7g},", step_us)));
  EXPECT_THAT(table, Not(HasSubstr(fmt::format("laptop.json,1,1,wide.json,0,ok,{:.7g},", step_us))));
  EXPECT_THAT(contents(path("first/report.html")), HasSubstr("All runs are simulated"));
  EXPECT_THAT(contents(path("first/figures/configuration-4-gantt.svg")), HasSubstr("host → cuda0"));
  EXPECT_EQ(contents(path("second/report.html")), contents(path("first/report.html")));

  folder.write("plain.json", plain.dump(1));
  EXPECT_TRUE(fails("yoke sweep sweep.json --out first", "differs in its machines"));
}

}  // namespace
}  // namespace yoke::test
