#pragma once

#include <string>
#include <vector>

#include "support/values.hpp"
#include "yoke/data/dataset.hpp"

/// Writers of the formats under test, which share no code with the readers.
namespace yoke::test {

using Numbers = std::vector<double>;

/// 0, 1, 2, ... modulo `period`.
Numbers counting(Index count, int period = 251);

/// `type` is as in NumPy, such as "<f4" or ">i2".
std::string encoded(const std::string& type, const Numbers& values);
std::string idx(const std::vector<Index>& shape, const Numbers& values, const std::string& type = ">u1");
std::string gzip(const std::string& bytes);
std::string xz(const std::string& bytes);
std::string utf16(const std::u16string& text, bool big_endian);

/// `shape` is as Python writes it, such as "(3,)".
std::string npy(const std::string& shape, const Numbers& values, const std::string& type = "<f4", int version = 1,
                bool fortran_order = false);
std::string npy_header(const std::string& shape, const std::string& type, int version = 1, bool fortran_order = false);

using Files = std::vector<std::pair<std::string, std::string>>;
/// `options` are libarchive's, such as "compression=store" or "zip64".
std::string npz(const Files& arrays, const char* options = "compression=deflate");

/// A record for each label, whose bytes are its label, then 1 in the green plane and 2 in the blue.
std::string cifar(const std::vector<int>& labels, bool with_coarse_labels = false);

enum PngColour { grey = 0, rgb = 2, palette = 3, grey_alpha = 4, rgba = 6 };
std::string png_chunk(const std::string& type, const std::string& data);
/// `chunks` go before the pixels.
std::string png(int height, int width, PngColour colour, const Numbers& values, int bits = 8,
                const std::string& chunks = "");
/// One channel is grey, three are RGB and four are inverted CMYK. `exif` is an EXIF block, if not empty.
std::string jpeg(int height, int width, int channels, const Numbers& values, const std::string& exif = "");
std::string exif_with_orientation(int orientation, bool big_endian);

}  // namespace yoke::test
