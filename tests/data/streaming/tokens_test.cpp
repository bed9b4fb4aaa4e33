#include <fstream>

#include "data/folder.hpp"

namespace yoke::test {
namespace {

using testing::ElementsAre;

const ModelSpec gpt{.input = {4}, .outputs = 256, .output = {4, 256}, .tokens = 256};
const ModelSpec classifier{.input = {3}, .outputs = 2, .tokens = 256};

std::string as_text(const Array& tokens) {
  const Numbers values = values_of(tokens);
  return {values.begin(), values.end()};
}

/// Each sample's features, and then its targets.
Names samples_of(const Dataset& data) {
  Names samples;
  for (Index n = 0; n < data.size(); ++n) {
    const Dataset one = data.slice(n, 1).resident();
    samples.push_back(as_text(one.features) + ">" + as_text(one.targets));
  }
  return samples;
}

TEST(Corpus, IsCutAlikeFromEveryFormOfFile) {
  const std::string text = "[[a,b]]\nc,d\r\nef";
  const Numbers tokens(text.begin(), text.end());
  std::vector<std::string> files{text,
                                 gzip(text),
                                 "\xef\xbb\xbf" + text,
                                 utf16(u"[[a,b]]\nc,d\r\nef", true),
                                 gzip(npy("(15,)", tokens, "<u2")),
                                 npz({{"ids.npy", npy("(15,)", tokens, "<i8")}})};
  for (const char* type : {"|u1", "|i1", "<u2", ">i2", "<u4", "<i4", "<i8", "<u8", "<f4"})
    files.push_back(npy("(15,)", tokens, type));
  for (const std::string& bytes : files) {
    for (const Streaming stream : {Streaming::automatic, Streaming::no}) {
      const Dataset data = load_training(File(bytes).source({.stream = stream}), gpt).train;
      EXPECT_THAT(samples_of(data), ElementsAre("[[a,>[a,b", "b]]\n>]]\nc", "c,d\r>,d\r\n")) << bytes;
      EXPECT_EQ(as_text(data.resident().targets), text.substr(1, 12));
      EXPECT_TRUE(data.scaling.scale.empty());
    }
  }
}

TEST(Corpus, MayBeRowsWithTheirLastTargets) {
  const std::string text = "abcdeVWXYZ";
  const File rows(npy("(2, 5)", Numbers(text.begin(), text.end()), "<u2"));
  EXPECT_THAT(samples_of(load_training(rows.source(), gpt).train), ElementsAre("abcd>bcde", "VWXY>WXYZ"));
  EXPECT_THAT([] { load_training(File(npy("(2, 4)", counting(8), "<u2")).source(), gpt); }, throws("rows of 5"));
}

TEST(Corpus, HoldsOutItsEndOrItsOwnSplits) {
  const File file("aaaabbbbccccddddeeeef");
  const TrainingData data = load_training(file.source(), gpt, {.limit = 4, .validation = 0.25, .seed = 7});
  EXPECT_THAT(samples_of(data.train), ElementsAre("aaaa>aaab", "bbbb>bbbc", "cccc>cccd"));
  EXPECT_THAT(samples_of(data.validation), ElementsAre("dddd>ddde"));
  EXPECT_THAT([&] { load_training(file.source(), gpt, {.validation = 0.01}); }, throws("holds out none"));

  const Folder folder({{"train.txt", "train"}, {"val.txt", "valid"}, {"test.txt", "tests"}, {"README.md", "About"}});
  const TrainingData splits = load_training({.path = folder.path()}, gpt);
  EXPECT_THAT(samples_of(splits.train), ElementsAre("trai>rain"));
  EXPECT_THAT(samples_of(splits.validation), ElementsAre("vali>alid"));
  EXPECT_THAT(samples_of(splits.test), ElementsAre("test>ests"));
  EXPECT_THAT(samples_of(load_labelled({.path = folder.path()}, splits.preprocessing).data), ElementsAre("test>ests"));
}

TEST(Corpus, RefusesWhatTheModelCannotLearn) {
  const auto loading = [](const std::string& bytes, const ModelSpec& model = gpt, Scale scale = Scale::automatic) {
    return [=] { load_training(File(bytes).source(), model, {.scale = scale}); };
  };
  EXPECT_THAT(loading(npy("(6,)", {1, 2, 3, 4, 5, 256}, "<u2")), throws("place 5: the token 256"));
  EXPECT_THAT(loading(npy("(5,)", {1, -1, 3, 4, 5}, "<i2")), throws("place 1: the token -1"));
  EXPECT_THAT(loading(npy("(5,)", {1, 2, 3, 4e9, 5}, "<u4")), throws("the token 4000000000"));
  EXPECT_THAT(loading(npy("(5,)", {1, 2.5, 3, 4, 5})), throws("the token 2.5"));
  EXPECT_THAT(loading(npy("(2, 5)", {0, 0, 0, 0, 0, 0, 0, 999, 0, 0}, "<i4")), throws("sample 1, step 2"));
  EXPECT_THAT(loading("caf\xc3\xa9", {.input = {4}, .outputs = 128, .output = {4, 128}, .tokens = 128}),
              throws("byte 3: the token 195"));
  EXPECT_THAT(loading("abcd"), throws("holds 4 tokens, but one sample takes 5"));
  EXPECT_THAT(loading(npy("(9,)", counting(8), "<u2")), throws("truncated"));
  EXPECT_THAT(loading(npy("(7,)", counting(8), "<u2")), throws("longer than its header says"));
  EXPECT_THAT(loading("abcde", gpt, Scale::standard), throws("cannot be scaled"));
  EXPECT_THAT(loading("some words", classifier), throws("is text"));
  EXPECT_THAT(loading("some words", {.input = {4}, .outputs = 9, .output = {4, 9}, .tokens = 256}), throws("is text"));
}

TEST(Corpus, NoticesThatItsFileHasChanged) {
  const File file("aaaabbbbc");
  const TrainingData before = load_training(file.source(), gpt);
  file.write("input", "aaaabbbbdd");
  EXPECT_THAT([&] { before.train.resident(); }, throws("changed while it was in use"));
  EXPECT_NE(load_training(file.source(), gpt).fingerprint, before.fingerprint);
}

/// The memory that the process has written to, which leaves out the pages of mapped files.
Index own_kilobytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "RssAnon:") {
  }
  Index kilobytes = 0;
  status >> kilobytes;
  return kilobytes;
}

TEST(Corpus, StaysInItsFile) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer holds on to freed memory";
#endif
  constexpr Index tokens = 32 << 20;
  const std::string header = npy_header("(" + std::to_string(tokens) + ",)", "<i8");
  const File file(header);
  resize_file(file / "input", header.size() + 8 * tokens);
  const Index before = own_kilobytes();
  ASSERT_GT(before, 0);
  const TrainingData data = load_training(file.source(), gpt, {.validation = 0.5});
  EXPECT_EQ(data.train.size() + data.validation.size(), tokens / 4 - 1);
  EXPECT_LT(own_kilobytes() - before, 8 * tokens / 1024 / 4);
}

TEST(TokenSequences, AreTheSameMappedAndInMemory) {
  const Folder folder({{"x.npy", npy("(10, 3)", counting(30), "<u2")}, {"y.npy", npy("(10,)", counting(10, 2))}});
  const auto load = [&](Streaming stream) {
    return load_training({.path = folder.path(), .stream = stream}, classifier, {.limit = 9, .validation = 0.3});
  };
  const TrainingData mapped = load(Streaming::yes), held = load(Streaming::no);
  ASSERT_TRUE(mapped.train.stream && mapped.validation.stream && !held.train.stream);
  EXPECT_EQ(mapped.fingerprint, held.fingerprint);
  EXPECT_EQ(mapped.train.size() + mapped.validation.size(), 9);
  for (const auto part : {&TrainingData::train, &TrainingData::validation}) {
    EXPECT_EQ(samples_of(mapped.*part), samples_of(held.*part));
    for (const std::string& sample : samples_of(mapped.*part)) EXPECT_EQ(sample[0] / 3 % 2, sample.back());
  }
}

TEST(TokenSequences, AreNotScaledWhenLaterOnesHaveAnotherType) {
  const Folder folder({{"x.npy", npy("(2, 3)", counting(6), "<u2")}, {"y.npy", npy("(2,)", {0, 1})}});
  const Preprocessing prepared = load_training({.path = folder.path()}, classifier).preprocessing;
  EXPECT_THAT(scaled(load_inputs(File(npy("(1, 3)", {7, 8, 9}, "|u1")).source(), prepared).data), near({7, 8, 9}));
}

}  // namespace
}  // namespace yoke::test
