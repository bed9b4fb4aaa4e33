#include "data/writers.hpp"

#include <bit>
#include <cstdio>
#include <map>

#include <archive.h>
#include <archive_entry.h>
#include <jpeglib.h>
#include <lzma.h>
#include <zlib.h>

namespace yoke::test {

Numbers counting(Index count, int period) {
  Numbers values(count);
  for (Index i = 0; i < count; ++i) values[i] = i % period;
  return values;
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

std::string utf16(const std::u16string& text, bool big_endian) {
  return encoded(big_endian ? ">u2" : "<u2", {text.begin(), text.end()});
}

std::string npy_header(const std::string& shape, const std::string& type, int version, bool fortran_order) {
  const std::string text = "{'descr': '" + type + "', 'fortran_order': " + (fortran_order ? "True" : "False") +
                           ", 'shape': " + shape + ", }   \n";
  return "\x93NUMPY" + encoded("<u2", {1.0 * version}) + encoded(version == 1 ? "<u2" : "<u4", {1.0 * text.size()}) +
         text;
}

std::string npy(const std::string& shape, const Numbers& values, const std::string& type, int version,
                bool fortran_order) {
  return npy_header(shape, type, version, fortran_order) + encoded(type, values);
}

std::string npz(const Files& arrays, const char* options) {
  std::string bytes(1 << 20, '\0');
  std::size_t used = 0;
  archive* zip = archive_write_new();
  archive_write_set_format_zip(zip);
  if (archive_write_set_options(zip, options) != ARCHIVE_OK) throw std::runtime_error(archive_error_string(zip));
  archive_write_set_bytes_in_last_block(zip, 1);
  archive_write_open_memory(zip, bytes.data(), bytes.size(), &used);
  for (const auto& [name, content] : arrays) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, (name + ".npy").c_str());
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, content.size());
    archive_write_header(zip, entry);
    archive_write_data(zip, content.data(), content.size());
    archive_entry_free(entry);
  }
  archive_write_free(zip);
  return bytes.substr(0, used);
}

std::string cifar(const std::vector<int>& labels, bool with_coarse_labels) {
  std::string bytes;
  for (const int label : labels) {
    if (with_coarse_labels) bytes += '\x13';
    bytes += std::string(1 + 1024, static_cast<char>(label)) + std::string(1024, 1) + std::string(1024, 2);
  }
  return bytes;
}

std::string png_chunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  const double checksum = crc32(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  return encoded(">u4", {1.0 * data.size()}) + body + encoded(">u4", {checksum});
}

std::string png(int height, int width, PngColour colour, const Numbers& values, int bits, const std::string& chunks) {
  const std::string pixels = encoded(bits == 16 ? ">u2" : ">u1", values);
  const std::size_t row_bytes = pixels.size() / height;
  std::string rows;
  for (int y = 0; y < height; ++y) rows += '\0' + pixels.substr(y * row_bytes, row_bytes);
  uLongf size = compressBound(rows.size());
  std::string packed(size, '\0');
  compress(reinterpret_cast<Bytef*>(packed.data()), &size, reinterpret_cast<const Bytef*>(rows.data()), rows.size());
  const std::string header =
      encoded(">u4", {1.0 * width, 1.0 * height}) + encoded(">u1", {1.0 * bits, 1.0 * int{colour}, 0, 0, 0});
  return "\x89PNG\r\n\x1a\n" + png_chunk("IHDR", header) + chunks + png_chunk("IDAT", packed.substr(0, size)) +
         png_chunk("IEND", "");
}

std::string jpeg(int height, int width, int channels, const Numbers& values, const std::string& exif) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct info{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* memory = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &memory, &size);
  info.image_height = height;
  info.image_width = width;
  info.input_components = channels;
  info.in_color_space = channels == 1 ? JCS_GRAYSCALE : channels == 3 ? JCS_RGB : JCS_CMYK;
  jpeg_set_defaults(&info);
  jpeg_set_quality(&info, 100, TRUE);
  jpeg_start_compress(&info, TRUE);
  const std::string marker = std::string("Exif\0\0", 6) + exif;
  if (!exif.empty())
    jpeg_write_marker(&info, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(marker.data()), marker.size());
  std::string pixels = encoded(">u1", values);
  for (int y = 0; y < height; ++y) {
    auto* row = reinterpret_cast<JSAMPROW>(&pixels[y * width * channels]);
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  std::string bytes(memory, memory + size);
  std::free(memory);
  return bytes;
}

std::string exif_with_orientation(int orientation, bool big_endian) {
  const std::string order = big_endian ? ">" : "<";
  return (big_endian ? "MM" : "II") + encoded(order + "u2", {42}) + encoded(order + "u4", {8}) +
         encoded(order + "u2", {1, 0x112, 3}) + encoded(order + "u4", {1}) +
         encoded(order + "u2", {1.0 * orientation, 0, 0, 0});
}

}  // namespace yoke::test
