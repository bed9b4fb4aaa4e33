#include "yoke/training/safetensors.hpp"

#include <future>

#include <sys/stat.h>

#include "support/errors.hpp"
#include "support/files.hpp"
#include "support/tensor_file.hpp"
#include "support/values.hpp"

namespace yoke::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using namespace detail;

std::string with_header(const std::string& header, const std::string& data = "") {
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string tensor(const std::string& name, const std::string& type, const std::string& shape,
                   const std::string& range) {
  return '"' + name + R"(":{"dtype":")" + type + R"(","shape":)" + shape + R"(,"data_offsets":)" + range + "}";
}

Safetensors small_content() {
  return {sources_of({{"w", Array({2}, std::vector<float>{1, -2})}, {"n", Array({}, std::vector<std::int64_t>{7})}}),
          {{"about", "caf\xc3\xa9\n"}}};
}

TEST(Safetensors, NamesWhatIsWrongWithAFile) {
  const std::string four(4, 0), a = tensor("a", "F32", "[1]", "[0,4]");
  const auto one = [&](const std::string& entry) { return with_header("{" + entry + "}", four); };
  const std::pair<std::string, std::string> cases[] = {
      {"", "is empty"},
      {"<!DOCTYPE html><html>", "web page"},
      {"version https://git-lfs.github.com/spec/v1", "Git LFS"},
      {"PK\3\4 and so on", "torch.save"},
      {"a,b,c\n1,2,3\n", "not a safetensors file"},
      {"\0\0\0\0\0\1\0\0{}"s, "the limit is 100000000"},
      {"\x40\0\0\0\0\0\0\0{}"s, "cut short inside its header"},
      {with_header("{}\0 and more"s), "zero byte"},
      {with_header("{]"), "not valid JSON"},
      {with_header(R"({"a":)" + std::string(100'000, '[')), "nests deeper"},
      {one(a + "," + a), "names 'a' twice"},
      {one(R"("a":1)"), "needs \"dtype\""},
      {one(R"("__metadata__":{"x":1},)" + a), "not a map of strings"},
      {one(tensor("a", "F8_E4M3", "[4]", "[0,4]")), "its type is F8_E4M3"},
      {one(tensor("a", "F32", "[-1]", "[0,4]")), "whole numbers"},
      {one(tensor("a", "F32", "[1.0]", "[0,4]")), "whole numbers"},
      {one(tensor("a", "F32", "[1]", "[18446744073709551612,0]")), "whole numbers"},
      {one(tensor("a", "F32", "[1,1,1,1,1,1,1,1,1]", "[0,4]")), "at most 8 axes"},
      {one(tensor("a", "F32", "[4294967296,4294967296]", "[0,0]")), "too many elements"},
      {one(tensor("a", "F32", "[2]", "[0,4]")), "takes 8 bytes"},
      {one(tensor("a", "F32", "[1]", "[4]")), "takes 4 bytes"},
      {one(tensor("a", "F32", "[1000000000000]", "[0,4000000000000]")), "is cut short"},
      {one(a + "," + tensor("b", "F32", "[1]", "[0,4]")), "overlaps"},
      {one(tensor("a", "F16", "[1]", "[2,4]")), "leaves a gap"},
      {one(a) + "x", "but 5 follow"},
  };
  const TemporaryFolder folder;
  for (const auto& [bytes, cause] : cases) {
    const fs::path file = folder.write("weights", bytes);
    EXPECT_THAT([&] { read_safetensors(file); }, throws(file.string(), cause));
  }
  EXPECT_THAT([&] { read_safetensors(folder.path()); }, throws("Is a directory"));
  EXPECT_THAT([&] { read_safetensors(folder.path() / "none"); }, throws("No such file"));
}

TEST(Safetensors, WidensHalfPrecisionExactly) {
  const TemporaryFolder folder;
  const auto file =
      read_safetensors(folder.write("halves", with_header("{" + tensor("h", "F16", "[5]", "[0,10]") + "," +
                                                              tensor("b", "BF16", "[]", "[10,12]") + "}",
                                                          "\x00\x3c\x01\x00\xff\xfb\x00\x7c\x00\x04\x49\xc0"s)));
  EXPECT_EQ(values_of(file.tensors.at("h")), (Values{1, 0x1p-24, -65504, INFINITY, 0x1p-14}));
  EXPECT_EQ(values_of(file.tensors.at("b")), Values{-3.140625});
}

TEST(Safetensors, NoticesEveryChangedBit) {
  const TemporaryFolder folder;
  write_safetensors(folder.path() / "whole", small_content());
  const std::string whole = contents(folder.path() / "whole"), key = "yoke.checksum";
  for (std::size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    if (bit / 8 - whole.find(key) < key.size()) continue;  // which leaves a whole file without a checksum
    std::string changed = whole;
    changed[bit / 8] ^= 1 << bit % 8;
    EXPECT_THROW(open_safetensors(folder.write("changed", changed)), InputError) << bit;
  }
}

/// The checksum is from Python's zlib.crc32 and json.dumps, by the rule in docs/reference/checkpoints.md.
TEST(Safetensors, HasAChecksumThatOutlastsRewritingByAnotherLibrary) {
  const TemporaryFolder folder;
  write_safetensors(folder.path() / "ours", small_content());
  EXPECT_THAT(contents(folder.path() / "ours"), testing::HasSubstr(R"("yoke.checksum":"2bd75a87")"));

  const std::string header = "{" + tensor("w", "F32", "[ 2 ]", "[0,8]") + "," + tensor("n", "I64", "[]", "[8,16]") +
                             R"(, "__metadata__": {"yoke.checksum": "2bd75a87", "about": "caf\u00e9\n"}})";
  const TensorFile theirs =
      read_safetensors(folder.write("theirs", with_header(header, "\0\0\x80\x3f\0\0\0\xc0\7\0\0\0\0\0\0\0"s)));
  EXPECT_EQ(values_of(theirs.tensors.at("w")), (Values{1, -2}));
  EXPECT_EQ(theirs.metadata, small_content().metadata);
}

TEST(Safetensors, OpensWhatItWroteFromTextThatIsNotUtf8) {
  const TemporaryFolder folder;
  write_safetensors(folder.path() / "file", {.metadata = {{"path", "caf\xe9"}}});
  EXPECT_EQ(read_safetensors(folder.path() / "file").metadata.at("path"), "caf\ufffd");
}

TEST(Safetensors, WritesAndReadsATensorInPieces) {
  const TemporaryFolder folder;
  const fs::path file = folder.path() / "file";
  constexpr Index rows = 3001, columns = 1000;
  Index most_rows = 0, all_rows = 0;
  const auto row_numbers = [&](Index first, Index count) {
    most_rows = std::max(most_rows, count);
    all_rows += count;
    Array piece(DType::f32, {count, columns});
    for (Index row = 0; row < count; ++row) std::ranges::fill(piece.rows(row, 1).as<float>(), first + row);
    return piece;
  };
  const Array narrow = Array({5, 3}, random_values(15, 1)).converted(DType::bf16), none(DType::u8, {0, 2});
  write_safetensors(file, {{{"large", {DType::f32, {rows, columns}, row_numbers}},
                            {"narrow", source_of(narrow)},
                            {"none", source_of(none)}}});
  EXPECT_EQ(all_rows, rows);
  EXPECT_LE(most_rows * columns * sizeof(float), 4 << 20);

  const TensorSources tensors = open_safetensors(file).tensors;
  write_safetensors(file, small_content());  // which must not disturb them
  for (const Index row : {0, 1048, 3000}) EXPECT_EQ(values_of(tensors.at("large").rows(row, 1)), Values(columns, row));
  EXPECT_EQ(tensors.at("narrow").dtype, DType::f32);
  EXPECT_EQ(values_of(tensors.at("narrow").rows(2, 3)), values_of(narrow.rows(2, 3)));
  EXPECT_EQ(read_whole(tensors.at("none")).shape(), none.shape());
  EXPECT_THAT([&] { tensors.at("large").rows(3000, 2); }, throws<Error>("has no rows"));
}

TEST(Safetensors, LeavesTheEarlierFileIfATensorFails) {
  const TemporaryFolder folder;
  const fs::path file = folder.write("file", "earlier");
  const TensorSource too_short{DType::f32, {3}, [](Index, Index) { return Array(DType::f32, {2}); }};
  EXPECT_THAT([&] { write_safetensors(file, {{{"a", too_short}}}); }, throws<Error>("in place of f32 [3]"));
  EXPECT_EQ(contents(file), "earlier");
  EXPECT_EQ(std::ranges::distance(fs::directory_iterator(folder.path())), 1);
}

TEST(Safetensors, GivesAPipeTheSameBytes) {
  const TemporaryFolder folder;
  ASSERT_EQ(mkfifo((folder.path() / "pipe").c_str(), 0600), 0);
  auto piped = std::async(std::launch::async, contents, folder.path() / "pipe");
  for (const char* name : {"pipe", "file"}) write_safetensors(folder.path() / name, small_content());
  EXPECT_EQ(piped.get(), contents(folder.path() / "file"));
}

}  // namespace
}  // namespace yoke::test
