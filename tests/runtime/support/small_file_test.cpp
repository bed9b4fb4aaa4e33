#include "yoke/runtime/support/small_file.hpp"

#include "support/errors.hpp"
#include "support/files.hpp"

namespace yoke::test {
namespace {

TEST(SmallFile, IsReadWholeOrRefusedWithTheCause) {
  const TemporaryFolder folder;
  const auto read = [](const std::filesystem::path& file) { return detail::read_small_file("the list", file, 1); };
  const std::string most(1 << 20, 'x');
  EXPECT_EQ(read(folder.write("empty", "")), "");
  EXPECT_TRUE(read(folder.write("full", most)) == most);
  EXPECT_THAT([&] { read(folder.write("over", most + "x")); }, throws("the list: it is larger than 1 MiB"));
  EXPECT_THAT([&] { read(folder.path()); }, throws("the list: it is a folder"));
  EXPECT_THAT([&] { read(folder.path() / "absent"); }, throws("the list", "No such file"));
}

}  // namespace
}  // namespace yoke::test
