#pragma once

#include "yoke/data/preprocessing.hpp"
#include "yoke/data/preprocessing/samples.hpp"

namespace yoke::detail::io {

/// Samples in the model's shape, not yet scaled, with what their source says about their values.
struct Shaped {
  enum Source { array, table, images };

  std::string name;
  Dataset data;
  Source source = array;
  double full_scale = 0;  ///< the value of white, for images and 8-bit arrays
  bool is_flat = false;   ///< whether each sample was a plain list of features

  /// What one step of 255 is stored as: 16-bit images are scaled as their 8-bit equivalents would be.
  double unit() const;
};

/// x becomes white - x if `invert`, is divided by white under `pixels`, and then becomes (x - mean) / std.
struct ScalePlan {
  Scale scale = Scale::automatic;
  bool invert = false;
  double white = 1;
  std::vector<double> mean;
  std::vector<double> std;
  bool expects_small = false;        ///< whether values were left alone only because they were floats
  std::optional<double> brightness;  ///< of the training pixels, from 0 to 1
};

/// Settles what `stated` leaves open, from training samples.
ScalePlan fit_scale(ScalePlan stated, const Shaped& train);
/// Settles it for weights that were trained elsewhere, which allows no statistics and no guess.
ScalePlan settle_scale(ScalePlan stated, const Shaped& shaped);

/// The plan as the gathering codelet applies it.
Scaling scaling_of(const ScalePlan& plan, const Shaped& shaped);

/// Warns about samples that the plan does not suit.
void check_range(const ScalePlan& plan, const Shaped& shaped, Notes& notes);

std::string name_of(Scale scale);
std::string describe(const ScalePlan& plan);

struct Moments {
  std::vector<double> mean;
  std::vector<double> std;  ///< 1 for a constant feature
};

/// Over the valid steps of all samples, where the feature of a sample's value i is i / `run` % `features`.
Moments moments(const Array& values, const Array& lengths, Index features = 1, Index run = 1);

}  // namespace yoke::detail::io
