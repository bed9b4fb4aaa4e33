#include "yoke/data/preview.hpp"

#include <cmath>

#include "yoke/data/formats/image_codecs.hpp"
#include "yoke/data/formats/text.hpp"
#include "yoke/data/preprocessing/shapes.hpp"

namespace yoke::detail::io {
namespace {

constexpr Index tile = 112;
constexpr Index gap = 8;
constexpr Index dot = 2;  // pixels per dot of a glyph
constexpr Index caption_height = 8 * dot;
constexpr Index grid_columns = 10;

/// Three dots by five: each octal digit is one row, from the top. The last glyph stands for any other character.
constexpr std::string_view alphabet = "0123456789abcdefghijklmnopqrstuvwxyz .-+_/#<>=?";
constexpr std::uint16_t glyphs[] = {075557, 026227, 071747, 071317, 055711, 074717, 074757, 071122, 075757, 075717,
                                    025755, 065656, 034443, 065556, 074647, 074644, 034553, 055755, 072227, 011152,
                                    055655, 044447, 057755, 065555, 025552, 065644, 025573, 065655, 034216, 072222,
                                    055557, 055522, 055775, 055255, 055222, 071247, 000000, 000002, 000700, 002720,
                                    000007, 011244, 057575, 012421, 042124, 007070, 061202};
static_assert(std::size(glyphs) == alphabet.size());

class Canvas {
 public:
  Canvas(Index height, Index width) : picture_(DType::u8, {height, width, 3}) {
    std::ranges::fill(picture_.as<std::uint8_t>(), 232);
  }

  const Array& picture() const { return picture_; }

  /// `planes` is [channels, height, width], and is stretched over `height` by `width` pixels without blurring.
  void paint(Index top, Index left, Index height, Index width, const Array& planes, double black, double white) {
    const Shape& shape = planes.shape();
    const std::span<const double> values = planes.as<double>();
    for (Index y = 0; y < height; ++y) {
      for (Index x = 0; x < width; ++x) {
        for (Index c = 0; c < 3; ++c) {
          const Index plane = shape[0] >= 3 ? c : 0;
          const double value = values[(plane * shape[1] + y * shape[1] / height) * shape[2] + x * shape[2] / width];
          pixel(top + y, left + x)[c] = std::lround(255 * std::clamp((value - black) / (white - black), 0.0, 1.0));
        }
      }
    }
  }

  void write(Index top, Index left, std::string_view text) {
    for (const char character : folded(text.substr(0, tile / (4 * dot)))) {
      const std::uint16_t glyph = glyphs[std::min(alphabet.find(character), alphabet.size() - 1)];
      for (Index y = 0; y < 5 * dot; ++y) {
        for (Index x = 0; x < 3 * dot; ++x) {
          if (glyph >> (14 - y / dot * 3 - x / dot) & 1) std::fill_n(pixel(top + y, left + x), 3, 0);
        }
      }
      left += 4 * dot;
    }
  }

 private:
  std::uint8_t* pixel(Index y, Index x) { return &picture_.as<std::uint8_t>()[(y * picture_.shape()[1] + x) * 3]; }

  Array picture_;
};

/// How to show a sample that may not be an image: as a square if its values make one, and otherwise as a strip.
Shape as_image(const Shape& sample) {
  if (sample.rank() == 3) return sample;
  if (sample.rank() >= 2) return {1, sample.size() / sample.back(), sample.back()};
  return (sample.size() >= 64 ? square_image(sample.size()) : std::nullopt).value_or(Shape{1, 1, sample.size()});
}

}  // namespace

Shape preview_shape(const Shape& image) {
  const Index longest = std::max(image[1], image[2]);
  if (longest <= tile) return image;
  return {image[0], std::max<Index>(image[1] * tile / longest, 1), std::max<Index>(image[2] * tile / longest, 1)};
}

std::string draw_preview(const Array& samples, double full_scale, std::span<const std::string> captions) {
  const Index count = captions.size();
  const Shape image = as_image(samples.shape().sample());
  const Array values = samples.converted(DType::f64);
  const auto [least, most] = std::ranges::minmax(values.as<double>());
  const double black = std::min(least, full_scale > 0 ? 0 : least);
  const double white = full_scale > 0 ? full_scale : most > black ? most : black + std::max(1.0, std::abs(black));

  const Index longest = std::max(image[1], image[2]);
  const Index height = std::max(image[1] * tile / longest, tile / 8),
              width = std::max(image[2] * tile / longest, tile / 8);
  const Index columns = std::min(count, grid_columns), rows = (count + columns - 1) / columns;
  Canvas canvas(rows * (height + caption_height + gap) + gap, columns * (tile + gap) + gap);
  for (Index n = 0; n < count; ++n) {
    const Index top = gap + n / columns * (height + caption_height + gap), left = gap + n % columns * (tile + gap);
    canvas.paint(top, left, height, width, values.rows(n, 1).reshaped(image), black, white);
    canvas.write(top + height + 2 * dot, left, captions[n]);
  }
  return encode_png(canvas.picture());
}

}  // namespace yoke::detail::io
