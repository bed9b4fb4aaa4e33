#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace yoke {

enum class Split { train, test, validation };

/// Where an image array has its channels.
enum class Layout { chw, hwc };

/// Whether image files are decoded as they are needed, rather than held in memory. Results are the same.
enum class Streaming {
  automatic,  ///< if, decoded, they would take over a quarter of the memory
  yes,
  no,
};

/// The mark before a number's fraction. The other one may then group its thousands.
enum class Decimal { point, comma };

/// Whether 01/02/2024 starts with its day or its month.
enum class DateOrder { dmy, mdy };

/// Where samples are, and what their content cannot tell.
struct DataSource {
  std::filesystem::path path;    ///< a file, a folder or "synthetic:N"
  std::filesystem::path labels;  ///< an IDX, npy or text file, when `path` holds no labels
  std::optional<Split> split;
  std::optional<Layout> layout;
  std::vector<std::string> label_columns;   ///< names, or indices from 0 (-1 is the last); or the one word "none"
  std::vector<std::string> ignore_columns;  ///< names or indices
  std::optional<bool> header;
  Streaming stream = Streaming::automatic;
  std::vector<std::string> keep_columns;  ///< features that would otherwise be dropped as ids or free text
  // For a table that has more than one reading.
  std::optional<char> separator;
  std::optional<Decimal> decimal;
  std::optional<DateOrder> date_order;
};

/// What the user should be told about their data. The library prints nothing.
struct Notes {
  std::vector<std::string> remarks;   ///< what was read, and what was decided on the way
  std::vector<std::string> warnings;  ///< what is allowed but probably not meant
};

}  // namespace yoke
