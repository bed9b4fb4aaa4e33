#include "writers.hpp"

#include <bit>
#include <map>

#include <lzma.h>
#include <zlib.h>

namespace yoke::test {

Numbers counting(Index count, int period) {
  Numbers values(count);
  for (Index i = 0; i < count; ++i) values[i] = i % period;
  return values;
}

Numbers values_of(const Array& array) {
  if (!array) return {};
  const Array wide = array.converted(DType::f64);
  return {wide.as<double>().begin(), wide.as<double>().end()};
}

std::string encoded(const std::string& type, const Numbers& values) {
  const int size = type[2] - '0';
  std::string bytes;
  for (const double value : values) {
    const std::uint64_t bits = type[1] != 'f' ? static_cast<std::int64_t>(value)
                               : size == 4    ? std::bit_cast<std::uint32_t>(static_cast<float>(value))
                                              : std::bit_cast<std::uint64_t>(value);
    for (int i = 0; i < size; ++i) bytes += static_cast<char>(bits >> 8 * (type[0] == '>' ? size - 1 - i : i));
  }
  return bytes;
}

std::string idx(const std::vector<Index>& shape, const Numbers& values, const std::string& type) {
  const std::map<std::string, char> codes{{">u1", 8}, {">i1", 9}, {">i2", 11}, {">i4", 12}, {">f4", 13}, {">f8", 14}};
  return std::string{0, 0, codes.at(type), static_cast<char>(shape.size())} +
         encoded(">u4", {shape.begin(), shape.end()}) + encoded(type, values);
}

std::string gzip(const std::string& bytes) {
  z_stream stream{};
  deflateInit2(&stream, 6, Z_DEFLATED, 31, 8, Z_DEFAULT_STRATEGY);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

std::string xz(const std::string& bytes) {
  std::string packed(lzma_stream_buffer_bound(bytes.size()), '\0');
  std::size_t size = 0;
  if (lzma_easy_buffer_encode(0, LZMA_CHECK_CRC64, nullptr, reinterpret_cast<const std::uint8_t*>(bytes.data()),
                              bytes.size(), reinterpret_cast<std::uint8_t*>(packed.data()), &size,
                              packed.size()) != LZMA_OK) {
    throw std::runtime_error("cannot pack with xz");
  }
  return packed.substr(0, size);
}

}  // namespace yoke::test
