// Random bytes rarely leave JSON whole, so most changes to a JSON input replace, copy or remove one of its values.

#include <algorithm>
#include <random>

#include <nlohmann/json.hpp>

namespace {

using Json = nlohmann::ordered_json;

void collect(Json& json, std::vector<Json*>& values) {
  values.push_back(&json);
  if (!json.is_structured()) return;
  for (Json& part : json) collect(part, values);
}

void mutate(Json& json, std::minstd_rand& random) {
  static const Json awkward = Json::parse(
      R"([null, true, 0, 1, -1, 2, 3, -9, 64, 0.5, 1e30, 65536, 2147483647, 4294967296, "", [], [0], [1]])");
  std::vector<Json*> values;
  collect(json, values);
  Json& value = *values[random() % values.size()];
  const Json other = *values[random() % values.size()];
  const auto choice = random() % 4;
  if (value.is_array() && !value.empty() && choice == 0) {
    value.erase(random() % value.size());
  } else if (value.is_array() && !value.empty() && choice == 1) {
    value.push_back(Json(value[random() % value.size()]));
  } else if (value.is_number_integer() && choice < 2) {
    value = value.get<int>() / 2 + static_cast<int>(random() % 4);
  } else {
    value = other.type() == value.type() ? other : awkward[random() % awkward.size()];
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(char* bytes, std::size_t size, std::size_t most);

extern "C" std::size_t LLVMFuzzerCustomMutator(char* bytes, std::size_t size, std::size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  Json json = Json::parse(bytes, bytes + size, nullptr, false);
  if (!json.is_object() || random() % 8 == 0) return LLVMFuzzerMutate(bytes, size, most);
  mutate(json, random);
  const std::string text = json.dump();
  if (text.size() > most) return LLVMFuzzerMutate(bytes, size, most);
  std::ranges::copy(text, bytes);
  return text.size();
}
// NOLINTEND(readability-identifier-naming)
