#include <string>

#include "cli/workspace.hpp"

namespace yoke::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class StreamFlag : public Workspace {
 protected:
  StreamFlag() {
    folder.write("cnn.json", R"({"input": [3, 8, 8], "layers": [
        {"type": "conv2d", "filters": 4, "kernel": 3}, {"type": "flatten"}, {"type": "dense", "units": 2}]})");
    for (const std::string split : {"train", "test"}) {
      write_images("photos/" + split + "/red", 0, 12);
      write_images("photos/" + split + "/blue", 2, 11);
    }
  }

  const std::string train =
      "STARPU_NCUDA=0 yoke train cnn.json --data photos --batch 4 --validation 0.2 --augment flip,crop --grain step "
      "--shards 2 ";
};

TEST_F(StreamFlag, ChangesNoResultAndMayChangeOnResuming) {
  EXPECT_THAT(output_of(train + "--epochs 3 --out held"), Not(HasSubstr("streamed")));
  EXPECT_THAT(output_of(train + "--epochs 1 --out mixed --stream yes"), HasSubstr("photos/train: streamed"));
  output_of(train + "--epochs 2 --out mixed --resume --stream no");
  output_of(train + "--epochs 3 --out mixed --resume --stream yes");
  EXPECT_TRUE(contents(path("mixed")) == contents(path("held")));

  for (const std::string command : {"yoke eval held --data photos", "yoke predict held photos"})
    EXPECT_EQ(output_of(command + " --stream yes | grep -v streamed"), output_of(command + " --stream no"));
  output_of("yoke audit cnn.json --batch 4 --data photos --stream yes");

  folder.write("photos/train/red/3.png", contents(path("photos/train/red/4.png")));
  folder.write("photos/train/red/5.png", contents(path("photos/train/red/4.png")));
  EXPECT_TRUE(fails(train + "--epochs 4 --out mixed --resume --stream yes", "other data"));
}

TEST_F(StreamFlag, NamesACorruptFileAndRefusesOtherData) {
  folder.write("photos/train/blue/7.png", "no picture");
  EXPECT_TRUE(fails("yoke train cnn.json --data photos --stream yes --out m", "photos/train/blue/7.png"));
  EXPECT_FALSE(exists(path("m")));
  EXPECT_TRUE(fails("yoke train model.json --data fruit.csv --stream yes", "--stream"));
  EXPECT_TRUE(fails(train + "--stream maybe", "auto, yes or no"));
}

}  // namespace
}  // namespace yoke::test
