#pragma once

#include <string>
#include <vector>

#include "yoke/data/dataset.hpp"

/// Writers of the formats under test, which share no code with the readers.
namespace yoke::test {

using Numbers = std::vector<double>;

/// 0, 1, 2, ... modulo `period`.
Numbers counting(Index count, int period = 251);
Numbers values_of(const Array& array);

/// `type` is as in NumPy, such as "<f4" or ">i2".
std::string encoded(const std::string& type, const Numbers& values);
std::string idx(const std::vector<Index>& shape, const Numbers& values, const std::string& type = ">u1");
std::string gzip(const std::string& bytes);
std::string xz(const std::string& bytes);

}  // namespace yoke::test
