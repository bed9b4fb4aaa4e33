// Declares a codelet and submits it. dmda tries it on each kind of worker, and then sends each size where it is faster.

#include "custom_codelet.hpp"

#include <cstdio>

void Axpy::cpu(yoke::CpuContext&, float a, yoke::In<float> x, yoke::InOut<float> y) {
  for (yoke::Index i = 0; i < y.size(); ++i) y[i] += a * x[i];
}

int main() {
  return yoke::exit_status_of([] {
    const yoke::Runtime runtime;
    for (const yoke::Index size : {100, 4'000'000}) {
      const yoke::Tensor x(runtime, yoke::Array({size}, std::vector<float>(size, 2)));
      const yoke::Tensor y(runtime, yoke::DType::f32, {size});
      for (int i = 0; i < 100; ++i) runtime.submit<Axpy>(0.5F, x, y);
      runtime.wait();
      std::printf("%ld values: y = %g\n", size, y.values<float>().back());
    }
    std::printf("%s", to_string(runtime.placement()).c_str());
  });
}
