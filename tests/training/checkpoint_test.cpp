#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/runtimes.hpp"
#include "support/tensor_file.hpp"
#include "support/values.hpp"
#include "yoke/training/checkpoint_sources.hpp"
#include "yoke/training/safetensors.hpp"
#include "yoke/yoke.hpp"

namespace yoke::test {
namespace {

namespace fs = std::filesystem;

Checkpoint sample_checkpoint() { return read_checkpoint(source_path("tests/fixtures/format1/model.safetensors")); }

TEST(Checkpoint, IsWrittenBackUnchanged) {
  const TemporaryFolder folder;
  const Checkpoint checkpoint = sample_checkpoint();
  write_checkpoint(folder.path() / "copy", checkpoint);
  const Checkpoint copy = read_checkpoint(folder.path() / "copy");
  EXPECT_TRUE(near(copy.weights, checkpoint.weights, 0));
  EXPECT_TRUE(near(copy.run->state.optimizer, checkpoint.run->state.optimizer, 0));
  EXPECT_EQ(copy.run->flags, checkpoint.run->flags);
  EXPECT_EQ(copy.preprocessing.to_json(), checkpoint.preprocessing.to_json());

  const auto file = read_safetensors(folder.path() / "copy");
  EXPECT_EQ(file.metadata.at("yoke.format"), "1");
  EXPECT_EQ(file.metadata.at("yoke.classes"), R"(["apple","banana","kiwi"])");
  EXPECT_EQ(file.tensors.at("optimizer.0.weight.exp_avg").shape(), (Shape{6, 4}));
  EXPECT_EQ(file.tensors.at("1.num_batches_tracked").dtype(), DType::i64);
}

TEST(Weights, AreWrittenBare) {
  const TemporaryFolder folder;
  const fs::path file = folder.path() / "weights";
  const StateDict weights = sample_checkpoint().weights;
  write_weights(file, weights);
  EXPECT_THAT([&] { write_weights(file, {{"w", Array({1}, std::vector{NAN})}}); }, throws<Error>("w holds NaN"));
  EXPECT_TRUE(near(read_weights(file), weights, 0));
  EXPECT_THAT([&] { read_checkpoint(file); }, throws("bare weights"));
}

TEST(Checkpoint, OpensWithAnOptionOfALaterRelease) {
  const TemporaryFolder folder;
  Checkpoint later = sample_checkpoint();
  later.run->flags["label-smoothing"] = "0.1";
  write_checkpoint(folder.path() / "later", later);
  EXPECT_EQ(read_checkpoint(folder.path() / "later").run->flags, later.run->flags);
}

TEST(Jobs, RefuseFlagsThatTheyWouldIgnore) {
  const fs::path checkpoint = source_path("tests/fixtures/format1/model.safetensors");
  const std::vector<fs::path> table{source_path("tests/fixtures/format1/fruit.csv")};
  EXPECT_THAT([&] { evaluate_files({checkpoint, {}, {{"data", table[0]}, {"limit", "3"}}}); },
              throws("--limit does not apply"));
  EXPECT_THAT([&] { predict_files({checkpoint, {}, {{"data", table[0]}}}, table); }, throws("--data does not apply"));
  EXPECT_THAT([&] { calibrate({source_path("examples/models/mlp.json"), {{"lr", "1"}}}); },
              throws("--lr does not apply"));
}

TEST(Checkpoint, DamageIsAnInputErrorOrHarmless) {
  const TemporaryFolder folder;
  const std::string whole = contents(source_path("tests/fixtures/format1/model.safetensors"));
  for (std::size_t size = 0; size < whole.size(); size += 13)
    EXPECT_THROW(read_checkpoint(folder.write("cut", whole.substr(0, size))), InputError) << size;

  int refused = 0;
  for (std::size_t at = 0; at < whole.size(); at += 3) {
    std::string changed = whole;
    changed[at] = "9\"}a"[at % 4];
    try {
      Predictor(read_checkpoint(folder.write("changed", changed)), runtime(Devices::cpu)).row({150.0, 7.0, "smooth"});
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 500);
}

TEST(Checkpoint, WithAChangedBitIsRefused) {
  const TemporaryFolder folder;
  write_checkpoint(folder.path() / "model", sample_checkpoint());
  std::string bytes = contents(folder.path() / "model");
  bytes[bytes.size() - 4] ^= 1;
  EXPECT_THAT([&] { read_checkpoint(folder.write("model", bytes)); }, throws("model: is damaged", "checksum"));
}

TEST(Checkpoint, RefusesOtherFormatsAndBareWeights) {
  const TemporaryFolder folder;
  auto file = detail::open_safetensors(source_path("tests/fixtures/format1/model.safetensors"));
  const auto read = [&] {
    detail::write_safetensors(folder.path() / "file", file);
    read_checkpoint(folder.path() / "file");
  };
  file.metadata["yoke.model"] = R"({"input": [5], "layers": [{"type": "dense", "units": 3}]})";
  EXPECT_THAT(read, throws("made for another model"));
  file.metadata.erase("yoke.model");
  EXPECT_THAT(read, throws("lacks yoke.model"));
  file.metadata["yoke.format"] = "2";
  EXPECT_THAT(read, throws("format 2", "newer Yoke"));
  file.metadata.clear();
  EXPECT_THAT(read, throws("bare weights", "--model"));
}

TEST(Checkpoint, WeightsThatAreNotFiniteNeverReplaceOne) {
  const TemporaryFolder folder;
  const fs::path file = folder.write("model", "earlier");
  const Checkpoint checkpoint = sample_checkpoint();
  for (const float bad : {NAN, INFINITY}) {
    checkpoint.weights.at("1.running_var").as<float>()[2] = bad;
    EXPECT_THAT([&] { write_checkpoint(file, checkpoint); }, throws<Error>("1.running_var", "NaN or infinity"));
  }
  EXPECT_EQ(contents(file), "earlier");
}

TEST(Checkpoint, NamesAWeightThatIsNotFiniteWhenItIsFetched) {
  const TemporaryFolder folder;
  const fs::path file = folder.path() / "model";
  auto content = detail::open_safetensors(source_path("tests/fixtures/format1/model.safetensors"));
  content.tensors["0.bias"] = detail::source_of(Array({6}, std::vector<float>{0, 0, 0, 0, NAN, 0}));
  detail::write_safetensors(file, content);
  const detail::TensorSource bias = detail::open_checkpoint(file).weights.at("0.bias");
  EXPECT_EQ(values_of(bias.rows(0, 4)), Values(4, 0));
  EXPECT_THAT([&] { bias.rows(4, 2); }, throws("0.bias holds NaN"));
  EXPECT_THAT([&] { Predictor(file, runtime()); }, throws(file.string() + ": 0.bias holds NaN"));
  EXPECT_THAT([&] { read_checkpoint(file); }, throws(file.string() + ": 0.bias holds NaN"));
  EXPECT_THAT([&] { read_weights(file); }, throws("0.bias holds NaN"));
}

TEST(Checkpoint, KeepsALinkAndThePermissionsOfItsTarget) {
  const TemporaryFolder folder;
  const fs::path file = folder.write("runs/model", "earlier"), link = folder.path() / "latest";
  constexpr auto only_mine = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(file, only_mine);
  fs::create_symlink("runs/model", link);
  fs::create_hard_link(file, folder.path() / "old");
  write_checkpoint(link, sample_checkpoint());
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(read_checkpoint(file).run->state.step, 80);
  EXPECT_EQ(fs::status(file).permissions(), only_mine);
  EXPECT_EQ(contents(folder.path() / "old"), "earlier") << "the file was written in place";
}

YOKE_TEST_ON_EACH_DEVICE(PyTorchWeights);

/// The fixtures come from tests/fixtures/exchange_weights.py, which also checks the other direction.
TEST_P(PyTorchWeights, GiveTheSameOutputs) {
  const std::pair<std::string, std::string> cases[] = {
      {"convolutional", "f32"}, {"residual", "f32"},   {"recurrent", "f32"},  {"batch_norm", "f32"},
      {"batch_norm", "f64"},    {"batch_norm", "f16"}, {"batch_norm", "bf16"}};
  for (const auto& [name, type] : cases) {
    const auto fixture = [stem = source_path("tests/fixtures/weights") / name](const std::string& extension) {
      return fs::path(stem).replace_extension(extension);
    };
    const Predictor predictor(import_weights(fixture(type + ".safetensors"), read_model_file(fixture("json"))),
                              runtime());
    const auto samples = read_safetensors(fixture("samples.safetensors")).tensors;
    const Array outputs = predictor.outputs(predictor.preprocessing().samples(samples.at("x")));
    EXPECT_EQ(outputs.dtype(), type == "f64" ? DType::f64 : DType::f32);
    EXPECT_TRUE(near(values_of(outputs), values_of(samples.at("y." + type)), type == "f64" ? 1e-12 : 1e-5))
        << name << " in " << type;
  }
}

}  // namespace
}  // namespace yoke::test
