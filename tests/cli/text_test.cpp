#include <string>

#include "cli/workspace.hpp"
#include "data/writers.hpp"

namespace yoke::test {
namespace {

using testing::HasSubstr;

class Text : public Workspace {
 protected:
  Text() {
    write_gpt("gpt.json", "true");
    while (text.size() < 700) text += "one two\tthree.\n";  // of odd length, so that samples start everywhere in it
    folder.write("text.txt", text);
  }

  void write_gpt(const std::string& name, const std::string& causal) const {
    folder.write(name, R"({"input": [8], "layers": [
        {"type": "embedding", "tokens": 128, "features": 16}, {"type": "position_embedding", "steps": 8},
        {"type": "residual", "layers": [{"type": "attention", "heads": 2, "causal": )" +
                           causal + R"(}]}, {"type": "layer_norm"}, {"type": "dense"}]})");
  }

  std::string text;
  const std::string train = "STARPU_NCUDA=0 yoke train gpt.json --batch 8 --lr 0.02 --grain step --shards 2 ";
};

TEST_F(Text, IsLearntAndGoneOnWith) {
  const Json run = json_of(train + "--data text.txt --validation 0.1 --epochs 25 --keep best --out m");
  EXPECT_EQ(run["samples"], 79);
  EXPECT_GT(run["epochs"].back()["validation"]["accuracy"], 0.85);
  const Json scores = json_of("yoke eval m --data text.txt");
  EXPECT_EQ(scores["samples"], 88);
  EXPECT_LT(scores["loss"], 0.2);

  folder.write("short.txt", "one t");
  folder.write("long.txt", text + "one ");
  EXPECT_EQ(output_of("yoke predict m short.txt --length 16 --temperature 0"), "wo\tthree.\none tw\n");
  EXPECT_EQ(json_of("yoke predict m long.txt --length 9 --temperature 0.1")["predictions"][0]["text"], "two\tthree");
  folder.write("prompt.npy", npy("(5,)", {'o', 'n', 'e', ' ', 't'}, "<i8"));
  EXPECT_EQ(output_of("yoke predict m prompt.npy --length 3 --temperature 0"), "119 111 9\n");

  const std::string drawing = "yoke predict m short.txt --length 30 --temperature 5 --seed ";
  EXPECT_EQ(output_of(drawing + "1"), output_of(drawing + "1"));
  EXPECT_NE(output_of(drawing + "1"), output_of(drawing + "2"));

  folder.write("rows.npy", npy("(1, 8)", Numbers(text.begin(), text.begin() + 8), "|u1"));
  EXPECT_EQ(json_of("yoke predict m rows.npy")["predictions"][0]["values"].back(), 't');
  EXPECT_TRUE(fails("yoke predict m rows.npy --length 3", "only to a prompt"));
  EXPECT_TRUE(fails("yoke predict m rows.npy short.txt", "pass them apart"));
  EXPECT_TRUE(fails("yoke predict m short.txt --out p.csv", "--out does not apply"));
  EXPECT_TRUE(fails("yoke predict m short.txt --length 0", "whole number from 1"));
  EXPECT_TRUE(fails("yoke predict m short.txt --length 1000001", "at most 1000000"));
  folder.write("words.json", R"({"input": [8], "layers": [{"type": "embedding", "tokens": 600, "features": 4},
                                                          {"type": "dense", "units": 600}]})");
  EXPECT_TRUE(fails("yoke train words.json --data text.txt", "the model has 600 tokens"));
  output_of("yoke train words.json --data synthetic:4 --epochs 1 --out words");
  EXPECT_TRUE(fails("yoke predict words short.txt", "the model has 600 tokens"));
  folder.write("accent.txt", "\xc3\xa9");
  EXPECT_TRUE(fails("yoke predict m accent.txt", "the token 195"));
}

TEST_F(Text, TrainsAsItsSamplesAndTargetsWouldAsArrays) {
  const auto bytes = [&](int first) { return npy("(88, 8)", Numbers(&text[first], &text[first + 88 * 8]), "|u1"); };
  folder.write("arrays/x.npy", bytes(0));
  folder.write("arrays/y.npy", bytes(1));
  output_of("sed -i 's/\"dense\"/\"dense\", \"units\": 128/' gpt.json");
  const auto run_on = [&](const std::string& data) {
    return json_of(train + "--epochs 2 --dtype f64 --data " + data + " --test " + data);
  };
  const Json streamed = run_on("text.txt"), plain = run_on("arrays");
  for (const std::string place : {"/epochs/0/loss", "/epochs/1/loss", "/epochs/1/accuracy", "/test/loss"})
    EXPECT_NEAR(streamed[Json::json_pointer(place)], plain[Json::json_pointer(place)], 1e-12) << place;

  const Json searched = json_of(
      "STARPU_NCUDA=0 yoke search gpt.json --data text.txt --batch 8 --epochs 2 --dtype f64 --grid lr=0.02,1e-6");
  EXPECT_NEAR(searched["best"]["loss"], plain["epochs"][1]["loss"], 1e-9);
  output_of("yoke audit gpt.json --batch 4 --data text.txt");
}

TEST_F(Text, ResumesToTheSameBits) {
  const std::string data = "--data text.txt --validation 0.1 ";
  output_of(train + data + "--epochs 3 --out whole");
  output_of(train + data + "--epochs 1 --out parts --stream no");
  output_of(train + "--epochs 3 --out parts --resume");
  EXPECT_TRUE(contents(path("parts")) == contents(path("whole")));

  const Json tuned = json_of("yoke train whole --data text.txt --epochs 1 --lr 1e-9");
  EXPECT_NEAR(tuned["epochs"][0]["loss"], json_of("yoke eval whole --data text.txt")["loss"], 1e-4);

  text[100] = '!';
  folder.write("text.txt", text);
  EXPECT_TRUE(fails(train + "--epochs 4 --out parts --resume", "other data"));
}

TEST_F(Text, RefusesWhatCannotWork) {
  write_gpt("peeking.json", "false");
  EXPECT_TRUE(fails("yoke train peeking.json --data text.txt", "layer 2.layers.0 (attention) would see"));
  EXPECT_TRUE(fails(train + "--data text.txt --validation 0.1 --keep best --metric f1", "use loss or accuracy"));
  EXPECT_TRUE(fails(train + "--data text.txt --class-weights balanced", "need labels"));
  EXPECT_TRUE(fails(train + "--data text.txt --augment flip", "needs images"));
}

TEST_F(Text, SequencesAreClassifiedAlikeMappedAndInMemory) {
  constexpr int samples = 300, steps = 4;
  Numbers tokens, labels, lengths;
  for (int n = 0; n < samples; ++n) {
    labels.push_back(n % 2), lengths.push_back(2 + n % 3);
    for (int step = 0; step < steps; ++step) tokens.push_back(step >= lengths[n] ? -1 : step == 1 ? n % 2 : 2 + n % 7);
  }
  folder.write("data/x.npy", npy("(300, 4)", tokens, "<i2"));
  folder.write("data/y.npy", npy("(300,)", labels));
  folder.write("data/lengths.npy", npy("(300,)", lengths));
  folder.write("lstm.json", R"({"input": [null, 1], "layers": [
      {"type": "embedding", "tokens": 9, "features": 4}, {"type": "lstm", "units": 8}, {"type": "dense"}]})");
  const std::string command =
      "STARPU_NCUDA=0 yoke train lstm.json --data data --validation 0.1 --lr 0.05 --grain step --shards 1 ";
  output_of(command + "--stream yes --out mapped");
  output_of(command + "--stream no --out held");
  EXPECT_TRUE(contents(path("mapped")) == contents(path("held")));
  EXPECT_EQ(json_of("yoke eval mapped --data data --stream yes")["accuracy"], 1);
  EXPECT_THAT(output_of("yoke predict mapped data --stream yes"), HasSubstr("x.npy:299\t1\t"));

  tokens[298 * steps] = 9;
  folder.write("data/x.npy", npy("(300, 4)", tokens, "<i2"));
  for (const std::string stream : {"yes", "no"})
    EXPECT_TRUE(fails("yoke train lstm.json --data data --stream " + stream, "sample 298 has token 9"));
}

}  // namespace
}  // namespace yoke::test
