#include "yoke/data/formats/idx.hpp"

#include "data/writers.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"
#include "yoke/data/synthetic.hpp"

namespace yoke::test {
namespace {

const std::string images = idx({3, 2, 4}, counting(24));
const std::string labels = idx({3}, {2, 0, 1});

Dataset read(const std::string& image_bytes, const std::string& label_bytes, std::optional<Index> limit = {}) {
  const TemporaryFolder folder;
  return read_idx(folder.write("first", image_bytes), folder.write("second", label_bytes), limit);
}

TEST(Idx, ReadsEveryPackingAndElementType) {
  std::vector<std::string> forms{gzip(images), xz(images), gzip(gzip(images)), gzip(images) + std::string(9, '\0'),
                                 gzip(images.substr(0, 21)) + gzip(images.substr(21))};
  for (const char* type : {">u1", ">i1", ">i2", ">i4", ">f4", ">f8"})
    forms.push_back(idx({3, 2, 4}, counting(24), type));
  for (const std::string& form : forms) {
    const Dataset data = read(form, gzip(labels));
    EXPECT_EQ(data.features.shape(), (Shape{3, 1, 2, 4}));
    EXPECT_EQ(values_of(data.features), counting(24));
    EXPECT_EQ(values_of(data.targets), (Numbers{2, 0, 1}));
  }
  EXPECT_EQ(values_of(read(idx({3, 1}, {-300, 0, 300}, ">i2"), labels).features), (Numbers{-300, 0, 300}));
}

TEST(Idx, KeepsTheFirstSamplesAsScaledBytes) {
  const Dataset data = read(gzip(images), idx({3, 8}, counting(24), ">i4"), 2);
  EXPECT_EQ(data.features.dtype(), DType::u8);
  EXPECT_EQ(values_of(data.features), counting(16));
  EXPECT_EQ(values_of(data.targets), (Numbers{0, 8}));
  EXPECT_EQ(data.scaling.scale, Numbers{1.0 / 255});
}

TEST(Idx, NamesTheFileAndTheFaultEvenBeyondTheLimit) {
  std::string flipped = gzip(images);
  flipped[flipped.size() - 6] ^= 1;
  const std::string huge = idx({2'000'000'000, 1000, 1000}, {});
  const std::vector<std::array<std::string, 3>> faults{
      {"", labels, "empty"},
      {"\n<!DOCTYPE html><html>", labels, "HTML"},
      {"version https://git-lfs.github.com/spec/v1\n", labels, "Git LFS"},
      {"a,b\n1,2\n", labels, "not an IDX file"},
      {images.substr(0, 10), labels, "truncated"},
      {images.substr(0, 39), labels, "truncated"},
      {gzip(images.substr(0, 39)), labels, "truncated"},
      {images + "x", labels, "longer than"},
      {flipped, labels, "checksum"},
      {xz(images).substr(0, 60), labels, "truncated xz"},
      {labels, images, "swapped"},
      {labels, labels, "holds labels"},
      {images, idx({2}, {0, 1}), "second holds 2 labels"},
      {idx({0, 2, 4}, {}), idx({0}, {}), "empty"},
      {huge, labels, "2000 TB"},
      {gzip(huge), labels, "limit"},
  };
  for (const auto& fault : faults) EXPECT_THAT([&] { read(fault[0], fault[1], 1); }, throws("first", fault[2]));
  for (std::size_t size = 2; size < gzip(images).size(); ++size) {
    EXPECT_THAT([&] { read(gzip(images).substr(0, size), labels, 1); }, throws("truncated gzip")) << size;
  }
  EXPECT_THAT([] { read(images, idx({3}, {0, -1, 1}, ">i1")); }, throws("second", "sample 1", "-1"));
  EXPECT_THAT([] { read_idx("absent.gz", "absent.gz"); }, throws("absent.gz", "No such file"));
}

TEST(Idx, ReadsFashionMnist) {
  const IdxPair files = fashion_mnist();
  const Dataset data = read_idx(files.images, files.labels, 6000);
  EXPECT_EQ(data.features.shape(), (Shape{6000, 1, 28, 28}));
  EXPECT_EQ(values_of(data.targets.rows(0, 5)), (Numbers{9, 0, 0, 3, 0}));
}

TEST(Synthetic, DependsOnTheSeedAlone) {
  const Dataset data = synthetic_dataset({.samples = 50, .shape = {-1, 3}, .outputs = 4});
  const Dataset shorter = synthetic_dataset({.samples = 9, .shape = {-1, 3}, .outputs = 4});
  EXPECT_EQ(data.features.shape(), (Shape{50, 16, 3}));
  EXPECT_EQ(values_of(shorter.features), values_of(data.features.rows(0, 9)));
  EXPECT_EQ(values_of(shorter.targets), values_of(data.targets.rows(0, 9)));
  EXPECT_EQ(std::ranges::max(values_of(data.targets)), 3);
  EXPECT_NE(values_of(synthetic_dataset({.samples = 9, .shape = {-1, 3}, .seed = 1}).features),
            values_of(shorter.features));
  EXPECT_THAT([] { synthetic_dataset({.samples = Index{1} << 50, .shape = {9}}); }, throws("memory"));
}

}  // namespace
}  // namespace yoke::test
