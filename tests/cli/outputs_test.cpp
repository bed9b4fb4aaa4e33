#include <csignal>
#include <thread>

#include "cli/workspace.hpp"

namespace yoke::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

class Outputs : public Workspace {
 protected:
  std::map<fs::path, std::string> files() const {
    std::map<fs::path, std::string> all;
    for (const auto& entry : fs::recursive_directory_iterator(folder.path())) {
      if (entry.is_regular_file()) all[entry.path()] = contents(entry.path());
    }
    return all;
  }

  const std::string train = "yoke train model.json --data fruit.csv --epochs 1 ";
};

TEST_F(Outputs, NeverReplaceAFileThatTheCommandReads) {
  write_images("photos/red", 0, 2);
  write_images("photos/green", 1, 2);
  folder.write("placement.json", "{}");
  output_of(train + "--out m; ln -s fruit.csv soft; ln fruit.csv hard; ln -s . here");
  const auto before = files();
  for (const std::string& line : std::vector<std::string>{
           train + "--overwrite --out model.json",
           train + "--overwrite --out soft",
           train + "--overwrite --out hard",
           train + "--overwrite --out here/photos/../fruit.csv",
           train + "--overwrite --init m --out m",
           "yoke search model.json --data fruit.csv --grid lr=0.1,0.2 --overwrite --out fruit.csv",
           "yoke audit model.json --placement model.json",
           "yoke audit model.json --data fruit.csv --placement soft",
           "STARPU_SCHED=fixed YOKE_PLACEMENT=placement.json yoke audit model.json --placement placement.json",
           "yoke explain model.json --html here/model.json",
           "yoke data photos --preview photos/red/1.png",
           "yoke predict m fruit.csv --out soft",
           "YOKE_TRACE=m yoke predict m fruit.csv",
           "YOKE_TRACE=soft yoke eval m --data fruit.csv",
           "YOKE_TRACE=model.json " + train,
       }) {
    EXPECT_TRUE(fails(line, "would replace"));
    ASSERT_TRUE(files() == before) << line;
  }
}

TEST_F(Outputs, ReplaceEarlierOutputsEvenAmongTheData) {
  const std::string line = "YOKE_TRACE=trace.json yoke train model.json --data table --out table/m ";
  output_of("mkdir table; cp fruit.csv table; " + line + "--epochs 1");
  EXPECT_THAT(output_of(line + "--epochs 1 --overwrite"), HasSubstr("saved table/m"));
  EXPECT_THAT(output_of(line + "--epochs 2 --resume"), HasSubstr("saved table/m"));
  EXPECT_EQ(output_of("ls -A table"), "fruit.csv\nm\n");
}

TEST_F(Outputs, BelongToOneRunAtATime) {
  Process first = start("exec yoke train model.json --data fruit.csv --epochs 100000000 --out m");
  while (first.out().find("epoch 1/") == std::string::npos) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_TRUE(fails(train + "--out m --overwrite", "another run is writing m"));
  EXPECT_TRUE(fails("ln -s m link; " + train + "--out link --resume", "another run is writing link"));

  first.signal(SIGKILL);
  first.wait();
  EXPECT_THAT(output_of(train + "--out m --overwrite"), HasSubstr("saved m"));
}

TEST_F(Outputs, ShowTheControlCharactersInNames) {
  write_images("photos/re\td\x1b[2J", 0, 3);
  write_images("photos/gre\nen\xc2\x9b", 1, 3);
  folder.write("cnn.json", R"({"input": [3, 8, 8], "layers": [{"type": "flatten"}, {"type": "dense", "units": 2}]})");
  for (const std::string command :
       {"train cnn.json --data photos --epochs 1 --out $'m\\e[0m'", "data photos", "data photos --json",
        "eval m* --data photos", "predict m* photos", "predict m* $'none\\e[0m'"}) {
    const Outcome outcome = run("rm -f model.json; yoke " + command);
    const std::string all = outcome.out + outcome.err;
    EXPECT_THAT(all, HasSubstr("\\u001b[")) << command;
    EXPECT_EQ(all.find_first_of("\x1b\x9b"), std::string::npos) << command;
  }
  EXPECT_EQ(output_of("yoke predict m* photos | awk -F '\\t' '{ printf NF }'"), "333333");
  EXPECT_EQ(json_of("yoke data photos")["classes"], Json({"gre\nen\xc2\x9b", "re\td\x1b[2J"}));
}

}  // namespace
}  // namespace yoke::test
