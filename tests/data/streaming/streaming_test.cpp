#include <filesystem>
#include <string>

#include "data/folder.hpp"
#include "yoke/runtime/machine.hpp"

namespace yoke::test {
namespace {

TEST(StreamedData, IsChosenWhenTheImagesWouldFillMemory) {
  // Prediction with bare weights decodes nothing while it loads.
  const Preprocessing huge({.input = {3, 10'000, 10'000}, .outputs = 2}, Scale::pixels);
  const Index count = detail::physical_memory() / 300'000'000 + 1;
  const TemporaryFolder folder;
  for (Index n = 0; n < count; ++n) folder.write(std::to_string(n) + ".jpg", "\xff\xd8\xff");
  const LoadedData loaded = load_inputs({folder.path()}, huge);
  EXPECT_EQ(loaded.data.size(), count);
  EXPECT_EQ(loaded.data.features.shape(), (Shape{0, 3, 10'000, 10'000}));
  EXPECT_THAT(loaded.notes.remarks, mentions("streamed"));
  EXPECT_THAT([&] { load_inputs({.path = folder.path(), .stream = Streaming::no}, huge); }, throws("memory"));
}

TEST(StreamedData, HasTheSamplesScalingAndFingerprintOfResidentData) {
  const TemporaryFolder folder;
  for (int n = 0; n < 20; ++n) {
    const int side = 8 << n % 4;  // some are decoded at a half or a quarter
    folder.write(std::to_string(n % 2) + "/" + std::to_string(n) + ".jpg",
                 jpeg(side, side, 3, counting(side * side * 3, 100 + n)));
  }
  const auto load = [&](Streaming stream) {
    return load_training({.path = folder.path(), .stream = stream}, {.input = {3, 8, 8}, .outputs = 2},
                         {.limit = 18, .validation = 0.25, .scale = Scale::standard});
  };
  const TrainingData streamed = load(Streaming::yes), resident = load(Streaming::automatic);
  ASSERT_TRUE(streamed.train.stream && streamed.validation.stream && !resident.train.stream);
  EXPECT_EQ(values_of(streamed.train.resident().features), values_of(resident.train.features));
  EXPECT_EQ(values_of(streamed.validation.resident().features), values_of(resident.validation.features));
  EXPECT_EQ(values_of(streamed.train.slice(3, 5).resident().features), values_of(resident.train.features.rows(3, 5)));
  EXPECT_EQ(values_of(streamed.train.targets), values_of(resident.train.targets));
  EXPECT_EQ(streamed.preprocessing.to_json(), resident.preprocessing.to_json());
  EXPECT_EQ(streamed.fingerprint, resident.fingerprint);
}

TEST(Streaming, KeepsSixteenBitsWhateverAFileIsCalled) {
  const Folder folder({{"a/1.jpg", png(1, 1, grey, {1000}, 16)}, {"b/1.jpg", png(1, 1, grey, {1001}, 16)}});
  for (const Streaming stream : {Streaming::yes, Streaming::no}) {
    const TrainingData data =
        load_training({.path = folder.path(), .stream = stream}, {.input = {1, 1, 1}, .outputs = 2});
    EXPECT_EQ(values_of(data.train.resident().features), (Numbers{1000, 1001}));
  }
}

}  // namespace
}  // namespace yoke::test
