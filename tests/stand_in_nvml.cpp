// The part of NVIDIA's management library that the energy meter calls: two GPUs, each of which has used 1.5 J more at
// every reading.

// NOLINTBEGIN(readability-identifier-naming): NVML's names
extern "C" {

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** gpu) {
  static unsigned long long millijoules[] = {7'000'000'000, 0};
  if (index >= 2) return 2;
  *gpu = &millijoules[index];
  return 0;
}

int nvmlDeviceGetTotalEnergyConsumption(void* gpu, unsigned long long* millijoules) {
  *millijoules = *static_cast<unsigned long long*>(gpu) += 1500;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
