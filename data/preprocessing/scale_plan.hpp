#pragma once

#include "yoke/data/preprocessing.hpp"
#include "yoke/data/source.hpp"

namespace yoke::detail::io {

/// Samples in the model's shape, not yet scaled, with what their source says about their values.
struct Shaped {
  enum Source { array, table, images };

  std::string name;
  Dataset data;
  Source source = array;
  double full_scale = 0;  ///< the largest value of their type, for images and 8-bit arrays
  bool is_flat = false;   ///< whether each sample was a plain list of features
  bool is_deep = false;   ///< whether they are images that all have 16 bits
};

/// x becomes white - x if `invert`, is divided by white under `pixels`, and then becomes (x - mean) / std.
struct ScalePlan {
  Scale scale = Scale::automatic;
  bool invert = false;
  double white = 1;
  std::vector<double> mean;
  std::vector<double> std;
  /// What x is for the brightest value that an image can hold: 1, 255 or 65535. It is 0 if the training samples were
  /// nothing like images. Where it is not known, images count from 0 to 255.
  std::optional<double> full_scale;
  bool is_deep = false;              ///< whether the training samples had 16 bits
  bool expects_small = false;        ///< whether values were left alone only because they were floats
  std::optional<double> brightness;  ///< of the training pixels, from 0 to 1
};

/// Settles what `stated` leaves open, from training samples.
ScalePlan fit_scale(ScalePlan stated, const Shaped& train);
/// Settles it for weights that were trained elsewhere, which allows no statistics and no guess.
ScalePlan settle_scale(ScalePlan stated, const Shaped& shaped);

/// Refuses samples that are unlike those of the training, and warns about those that may be.
void check_range(const ScalePlan& plan, const Shaped& shaped, Notes& notes);
/// The same for samples that `scaled` will not see, and so cannot convert from another type.
void check_unconverted(const ScalePlan& plan, const Shaped& shaped, Notes& notes);
/// For a model of photos, refuses floats that are not the pixels for which its mean and std are meant. A PyTorch
/// loader's tensors would otherwise be normalised twice.
void check_photos(const ScalePlan& plan, const Shaped& shaped);

/// The samples with the plan as their `scaling`. The features may be changed in place.
Dataset scaled(const ScalePlan& plan, const Shaped& shaped);

std::string name_of(Scale scale);
std::string describe(const ScalePlan& plan);

}  // namespace yoke::detail::io
