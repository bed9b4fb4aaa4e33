#include "yoke/data/preprocessing.hpp"

#include <cmath>

#include <fmt/core.h>

#include "yoke/data/formats/text.hpp"
#include "yoke/data/preprocessing/recipe.hpp"
#include "yoke/runtime/error.hpp"

namespace yoke {
namespace {

using namespace detail::io;

Dataset prepared(const Recipe& recipe, Samples samples) {
  Notes unheard;
  take_columns(recipe, {{.label_columns = {"none"}}, Purpose::prediction}, samples, unheard);
  Shaped shaped = shape_samples(recipe, samples, {}, unheard);
  shaped.data = shaped.data.resident();
  return finish(recipe, shaped, unheard);
}

}  // namespace

Preprocessing::Preprocessing(const ModelSpec& model, Scale scale) : Preprocessing(stated_recipe(model, scale)) {}

Preprocessing::Preprocessing(Recipe recipe) : recipe_(std::make_shared<const Recipe>(std::move(recipe))) {}

Preprocessing Preprocessing::from_json(std::string_view json) { return Preprocessing(recipe_from_json(json)); }

std::string Preprocessing::to_json() const { return detail::io::to_json(*recipe_); }

const ModelSpec& Preprocessing::model() const { return recipe_->model; }

const std::vector<std::string>& Preprocessing::classes() const { return recipe_->labels.classes; }

Dataset Preprocessing::image(const std::filesystem::path& file) const {
  return prepared(*recipe_, {.name = file.string(), .format = "images", .images = FileList(file), .full_scale = 255});
}

Dataset Preprocessing::image(const Array& pixels) const {
  const std::string name = "the image";
  const Shape& given = pixels.shape();
  const Array picture = given.rank() == 2 ? pixels.reshaped({given[0], given[1], 1}) : pixels;
  if (picture.size() == 0 || picture.shape().rank() != 3 || picture.shape()[2] > 4 ||
      (picture.dtype() != DType::u8 && picture.dtype() != DType::u16)) {
    refuse(name, fmt::format("is {} {}, not u8 or u16 [height, width] or [height, width, 1 to 4 channels]",
                             to_string(pixels.dtype()), to_string(given)));
  }
  const Array planes(picture.dtype(), image_shape(*recipe_, name, [&] { return picture.shape(); }).batched(1));
  fit_picture(picture, recipe_->resize, planes);
  return prepared(*recipe_, {.name = name, .format = "images", .features = planes, .full_scale = 255});
}

Dataset Preprocessing::row(const std::vector<Cell>& cells) const {
  Table table{.name = "the row"};
  if (cells.empty()) refuse(table.name, "has no cells");
  for (const Cell& cell : cells) {
    const double* number = std::get_if<double>(&cell);
    if (number && std::isfinite(*number)) {
      table.columns.emplace_back().add_number(*number);
    } else {
      table.columns.emplace_back("", Column::text)
          .add(number ? fmt::format("{}", *number) : std::get<std::string>(cell));
    }
  }
  return prepared(*recipe_, {.name = table.name, .format = "csv", .table = std::move(table)});
}

Dataset Preprocessing::samples(const Array& features) const {
  const std::string name = "the array";
  if (features.size() == 0 || features.shape().rank() == 0) refuse(name, "is empty");
  const double full_scale = features.dtype() == DType::u8 ? 255 : 0;
  // Scaling may change the values in place.
  const Array copy = gather_rows(features, indices(features.shape()[0]));
  return prepared(*recipe_, {.name = name, .format = "npy", .features = copy, .full_scale = full_scale});
}

Array Preprocessing::in_target_units(const Array& outputs) const {
  return recipe_->targets.to_user(outputs, recipe_->model);
}

}  // namespace yoke
