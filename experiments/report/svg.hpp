#pragma once

#include <string>
#include <string_view>

namespace yoke::detail {

/// Okabe and Ito's eight colours, which colour-blind readers can tell apart. Later indices repeat them.
std::string_view series_colour(std::size_t index);

/// A drawing that is both a file of its own and an element of a page. Coordinates are pixels from the top left.
class Svg {
 public:
  enum class Anchor { start, middle, end };
  struct TextStyle {
    Anchor anchor = Anchor::start;
    double size = 12;
    bool bold = false;
    bool upwards = false;
    std::string_view colour = "#1c1e21";
  };

  /// Errs on the wide side, since the reader's font is unknown.
  static double text_width(std::string_view text, double size = 12);
  /// `text`, with its middle left out if it is wider than `width`.
  static std::string shortened(std::string_view text, double width, double size = 12);

  /// `tooltip` shows under the pointer.
  void rectangle(double x, double y, double width, double height, std::string_view fill, std::string_view tooltip = {});
  void line(double x1, double y1, double x2, double y2, std::string_view colour, double thickness = 1);
  /// `y` is the middle of the letters.
  void text(double x, double y, std::string_view text, const TextStyle& style);
  /// Adds any element. Its text must be escaped already.
  void add(std::string_view element) { (body_ += element) += '\n'; }

  /// `title` is what a screen reader says.
  std::string str(double width, double height, std::string_view title) const;

 private:
  std::string body_;
};

}  // namespace yoke::detail
