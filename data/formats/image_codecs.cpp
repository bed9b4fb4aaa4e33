// JPEG and PNG through their own libraries, and the rarer formats through Leptonica. libjpeg and libpng let an error
// handler leave by any means, so errors are thrown from there.

#include "yoke/data/formats/image_codecs.hpp"

#include <cstdio>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include <fcntl.h>
#include <fmt/core.h>
#include <leptonica/allheaders.h>
#include <sys/stat.h>
#include <unistd.h>
// jpeglib.h needs <cstdio>, and jerror.h needs jpeglib.h.
#include <jpeglib.h>
//
#include <jerror.h>
#include <png.h>

#include "yoke/data/formats/formats.hpp"
#include "yoke/data/formats/limits.hpp"
#include "yoke/data/streaming/stream.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke::detail::io {
namespace {

constexpr std::string_view jpeg_magic = "\xff\xd8\xff", png_magic = "\x89PNG";

/// The `first` bytes of a file of moderate size, in as few system calls as can be. Empty if anything is unusual.
std::string read_quickly(const std::string& file, off_t first = std::numeric_limits<off_t>::max()) {
  constexpr off_t most_bytes = 64 << 20;
  const int descriptor = open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return {};
  const std::unique_ptr<const int, void (*)(const int*)> closer(&descriptor, [](const int* open) { close(*open); });
  struct stat status{};
  if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > most_bytes) return {};
  std::string bytes(std::min(status.st_size, first), '\0');
  if (read(descriptor, bytes.data(), bytes.size()) != std::ssize(bytes)) return {};
  return bytes;
}

void require_within_limit(const std::string& name, Index height, Index width) {
  if (height * width > limits::image_pixels) {
    refuse(name, fmt::format("{}x{} pixels are over the limit of {} megapixels", width, height,
                             limits::image_pixels / 1'000'000));
  }
}

/// The orientation tag of a TIFF-structured EXIF block, or 1 (upright) if it has none.
int exif_orientation(std::span<const std::uint8_t> exif) {
  const auto number = [&](std::size_t at, int bytes) {
    std::size_t value = 0;
    if (at + bytes > exif.size()) return value;
    for (int i = 0; i < bytes; ++i) value = value << 8 | exif[at + (exif[0] == 'I' ? bytes - 1 - i : i)];
    return value;
  };
  constexpr std::size_t orientation_tag = 0x112;
  const std::size_t directory = number(4, 4);
  for (std::size_t i = 0; i < number(directory, 2); ++i) {
    const std::size_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) == orientation_tag) return number(entry + 8, 2);
  }
  return 1;
}

bool transposes(int orientation) { return orientation >= 5 && orientation <= 8; }

Array upright(const Array& picture, int orientation) {
  if (orientation < 2 || orientation > 8) return picture;
  const bool transpose = transposes(orientation);
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const Index height = picture.shape()[0], width = picture.shape()[1], channels = picture.shape()[2];
  const Array turned(picture.dtype(), transpose ? Shape{width, height, channels} : picture.shape());
  const Index pixel_bytes = channels * size_of(picture.dtype());
  const std::byte* in = picture.bytes().data();
  std::byte* out = turned.bytes().data();
  for (Index y = 0; y < turned.shape()[0]; ++y) {
    for (Index x = 0; x < turned.shape()[1]; ++x) {
      const Index row = transpose ? x : y, column = transpose ? y : x;
      const Index pixel = (from_bottom ? height - 1 - row : row) * width + (from_right ? width - 1 - column : column);
      out = std::copy_n(in + pixel * pixel_bytes, pixel_bytes, out);
    }
  }
  return turned;
}

[[noreturn]] void jpeg_failed(j_common_ptr info) {
  char message[JMSG_LENGTH_MAX];
  info->err->format_message(info, message);
  refuse(*static_cast<std::string*>(info->client_data), fmt::format("truncated or corrupt JPEG: {}", message));
}

/// libjpeg only warns about damaged data, and paints the rest of the picture grey.
void jpeg_warned(j_common_ptr info, int level) {
  constexpr int harmless[] = {JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_ADOBE_XFORM, JWRN_NOT_SEQUENTIAL};
  if (level < 0 && std::ranges::count(harmless, info->err->msg_code) == 0) jpeg_failed(info);
}

/// CMYK is stored inverted, as Adobe's programs write it.
Array rgb_from_cmyk(const Array& cmyk) {
  const Array rgb(DType::u8, {cmyk.shape()[0], cmyk.shape()[1], 3});
  const std::span in = cmyk.as<std::uint8_t>(), out = rgb.as<std::uint8_t>();
  for (std::size_t pixel = 0; pixel < in.size() / 4; ++pixel) {
    for (int c = 0; c < 3; ++c) out[pixel * 3 + c] = (in[pixel * 4 + c] * in[pixel * 4 + 3] + 127) / 255;
  }
  return rgb;
}

/// The inverse cosine transform can shrink for less than nothing. What is left to the triangle filter is at least a
/// halving, which makes the two hard to tell from the filter alone.
unsigned reduction(Index height, Index width, Index wanted_height, Index wanted_width) {
  unsigned factor = wanted_height > 0 ? 8 : 1;
  while (factor > 1 && (height < 2 * factor * wanted_height || width < 2 * factor * wanted_width)) factor /= 2;
  return factor;
}

Array read_jpeg(std::string name, std::string bytes, Index height, Index width) {
  // libjpeg-turbo decodes more slowly within a few kilobytes of its input's end, so a whole file is given more.
  if (bytes.ends_with("\xff\xd9")) bytes.resize(bytes.size() + 512 * D_MAX_BLOCKS_IN_MCU);

  jpeg_error_mgr errors{};
  jpeg_decompress_struct info{};
  info.err = jpeg_std_error(&errors);
  errors.error_exit = jpeg_failed;
  errors.emit_message = jpeg_warned;
  info.client_data = &name;
  jpeg_create_decompress(&info);
  const std::unique_ptr<jpeg_decompress_struct, void (*)(j_decompress_ptr)> owner(&info, jpeg_destroy_decompress);
  jpeg_mem_src(&info, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
  jpeg_save_markers(&info, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&info, TRUE);
  require_within_limit(name, info.image_height, info.image_width);

  int orientation = 1;
  for (jpeg_saved_marker_ptr marker = info.marker_list; marker; marker = marker->next) {
    const std::span<const std::uint8_t> data(marker->data, marker->data_length);
    if (data.size() > 6 && std::equal(data.begin(), data.begin() + 4, "Exif"))
      orientation = exif_orientation(data.subspan(6));
  }

  if (transposes(orientation)) std::swap(height, width);
  info.scale_num = 1;
  info.scale_denom = reduction(info.image_height, info.image_width, height, width);
  jpeg_start_decompress(&info);
  if (info.output_components == 2 || info.output_components > 4) refuse(name, "its JPEG colour space is unknown");
  const Array picture(DType::u8, {info.output_height, info.output_width, info.output_components});
  const std::span<std::uint8_t> pixels = picture.as<std::uint8_t>();
  std::vector<JSAMPROW> rows(info.output_height);
  for (std::size_t y = 0; y < rows.size(); ++y) rows[y] = &pixels[y * info.output_width * info.output_components];
  while (info.output_scanline < info.output_height)
    jpeg_read_scanlines(&info, &rows[info.output_scanline], info.output_height - info.output_scanline);
  return upright(info.out_color_space == JCS_CMYK ? rgb_from_cmyk(picture) : picture, orientation);
}

Array read_png(const std::string& name, std::string_view bytes) {
  struct Source {
    const std::string& name;
    std::string_view left;
  } source{name, bytes};
  const auto failed = [](png_structp png, png_const_charp message) {
    refuse(static_cast<Source*>(png_get_error_ptr(png))->name, fmt::format("corrupt PNG: {}", message));
  };
  struct Decoder {
    png_structp png;
    png_infop info = png_create_info_struct(png);
    ~Decoder() { png_destroy_read_struct(&png, &info, nullptr); }
  } decoder{png_create_read_struct(PNG_LIBPNG_VER_STRING, &source, failed, [](png_structp, png_const_charp) {})};
  png_structp png = decoder.png;
  png_infop info = decoder.info;
  if (!info) throw Error("out of memory: cannot start the PNG decoder");

  png_set_read_fn(png, &source, [](png_structp reader, png_bytep data, std::size_t size) {
    auto& [file, left] = *static_cast<Source*>(png_get_io_ptr(reader));
    if (left.size() < size) refuse(file, "truncated PNG: it ends early");
    left.remove_prefix(left.copy(reinterpret_cast<char*>(data), size));
  });
  // Text chunks and colour profiles are of no use here, and may be bombs of their own.
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, reinterpret_cast<png_const_bytep>("zTXt\0iTXt\0iCCP"), 3);
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_read_info(png, info);
  const Index height = png_get_image_height(png, info), width = png_get_image_width(png, info);
  require_within_limit(name, height, width);
  png_set_expand(png);
  png_set_swap(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);

  const Array picture(png_get_bit_depth(png, info) == 16 ? DType::u16 : DType::u8,
                      {height, width, png_get_channels(png, info)});
  for (int pass = 0; pass < passes; ++pass) {
    for (Index y = 0; y < height; ++y)
      png_read_row(png, reinterpret_cast<png_bytep>(picture.rows(y, 1).bytes().data()), nullptr);
  }
  png_read_end(png, info);
  png_uint_32 exif_bytes = 0;
  png_bytep exif = nullptr;
  png_get_eXIf_1(png, info, &exif_bytes, &exif);
  return upright(picture, exif_orientation({exif, exif_bytes}));
}

struct Header {
  l_int32 width = 0, height = 0, bits = 0, channels = 0;
};

Header leptonica_header(std::string_view bytes) {
  [[maybe_unused]] static const auto silenced = setMsgSeverity(L_SEVERITY_NONE);
  Header header;
  pixReadHeaderMem(reinterpret_cast<const l_uint8*>(bytes.data()), bytes.size(), nullptr, &header.width, &header.height,
                   &header.bits, &header.channels, nullptr);
  return header;
}

Array read_with_leptonica(const std::string& name, std::string_view bytes) {
  const auto owned = [&](PIX* pix) {
    if (!pix) refuse(name, "truncated or corrupt image, or a kind of GIF, BMP, WebP or TIFF that cannot be read");
    return std::shared_ptr<PIX>(pix, [](PIX* held) { pixDestroy(&held); });
  };
  const Header header = leptonica_header(bytes);
  require_within_limit(name, header.height, header.width);
  std::shared_ptr<PIX> pix = owned(pixReadMem(reinterpret_cast<const l_uint8*>(bytes.data()), bytes.size()));
  if (pixGetColormap(pix.get())) pix = owned(pixRemoveColormap(pix.get(), REMOVE_CMAP_BASED_ON_SRC));
  if (pixGetDepth(pix.get()) < 8) pix = owned(pixConvertTo8(pix.get(), 0));

  // A pixel is one word: a grey value, or red, green, blue and alpha from its highest byte down.
  const int depth = pixGetDepth(pix.get()), channels = depth <= 16 ? 1 : pixGetSpp(pix.get()) == 4 ? 4 : 3;
  const Array picture(DType::u16, {pixGetHeight(pix.get()), pixGetWidth(pix.get()), channels});
  auto out = picture.as<std::uint16_t>().begin();
  for (int y = 0; y < picture.shape()[0]; ++y) {
    for (int x = 0; x < picture.shape()[1]; ++x) {
      l_uint32 pixel = 0;
      pixGetPixel(pix.get(), x, y, &pixel);
      for (int c = 0; c < channels; ++c) *out++ = channels == 1 ? pixel : pixel >> (24 - 8 * c) & 255;
    }
  }
  return depth == 16 ? picture : picture.converted(DType::u8);
}

}  // namespace

std::string picture_bytes(const std::string& file) try {
  if (std::string bytes = read_quickly(file); is_picture(bytes)) return bytes;
  if (format_of(file) != Format::image) refuse(file, "is not an image");
  const Index size = Stream::measure(file);
  require_memory(file, size);
  return Stream::open(file).take(size, "the image");
} catch (const InputError& error) {
  throw BrokenImage(error.what());
}

Array read_picture(const std::string& file, Index height, Index width) try {
  std::string bytes = picture_bytes(file);
  if (bytes.starts_with(jpeg_magic)) return read_jpeg(file, std::move(bytes), height, width);
  return bytes.starts_with(png_magic) ? read_png(file, bytes) : read_with_leptonica(file, bytes);
} catch (const InputError& error) {
  throw BrokenImage(error.what());
}

bool is_deep_picture(const std::string& file) {
  constexpr std::size_t png_depth_at = 24;
  std::string bytes = read_quickly(file, png_depth_at + 1);
  if (!bytes.starts_with(jpeg_magic) && !bytes.starts_with(png_magic)) bytes = picture_bytes(file);
  if (bytes.starts_with(jpeg_magic)) return false;
  if (bytes.starts_with(png_magic)) return bytes.size() > png_depth_at && bytes[png_depth_at] == 16;
  const Header header = leptonica_header(bytes);
  return header.bits == 16 && header.channels == 1;
}

std::string encode_png(const Array& picture) {
  png_image image{.version = PNG_IMAGE_VERSION, .format = PNG_FORMAT_RGB};
  image.height = picture.shape()[0];
  image.width = picture.shape()[1];
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (!png_image_write_to_memory(&image, bytes.data(), &size, 0, picture.bytes().data(), 0, nullptr)) {
    throw Error(fmt::format("cannot encode a PNG: {}", image.message));
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace yoke::detail::io
