#include <algorithm>
#include <vector>

#include <dlfcn.h>
#include <nvrtc.h>

#include "yoke/codelets/support/compiled_kernel.hpp"
#include "yoke/runtime/cuda/cuda_worker.hpp"
#include "yoke/runtime/cuda/driver.cuh"

namespace yoke::detail {
namespace {

/// Loading NVRTC takes 10 ms and 20 MB, which a process that finds its kernels in the cache is spared.
class Nvrtc {
  static void* open() {
    const std::string file = "libnvrtc.so." + std::to_string(CUDART_VERSION / 1000);
    void* library = dlopen(file.c_str(), RTLD_NOW);
    if (!library) throw Error(std::string("CUDA's NVRTC is needed to run this model on a GPU: ") + dlerror());
    return library;
  }

  void* library_ = open();

 public:
#define YOKE_FUNCTION(name) decltype(&::name) name = reinterpret_cast<decltype(&::name)>(dlsym(library_, #name))
  YOKE_FUNCTION(nvrtcVersion);
  YOKE_FUNCTION(nvrtcGetNumSupportedArchs);
  YOKE_FUNCTION(nvrtcGetSupportedArchs);
  YOKE_FUNCTION(nvrtcGetErrorString);
  YOKE_FUNCTION(nvrtcCreateProgram);
  YOKE_FUNCTION(nvrtcDestroyProgram);
  YOKE_FUNCTION(nvrtcCompileProgram);
  YOKE_FUNCTION(nvrtcGetProgramLogSize);
  YOKE_FUNCTION(nvrtcGetProgramLog);
  YOKE_FUNCTION(nvrtcGetCUBINSize);
  YOKE_FUNCTION(nvrtcGetCUBIN);
  YOKE_FUNCTION(nvrtcGetPTXSize);
  YOKE_FUNCTION(nvrtcGetPTX);
#undef YOKE_FUNCTION

  Nvrtc() {
    // NVRTC opens this by name too, but without Yoke's search path, which knows the toolkit's folder.
    int major = 0, minor = 0;
    check(nvrtcVersion(&major, &minor));
    dlopen(("libnvrtc-builtins.so." + std::to_string(major) + "." + std::to_string(minor)).c_str(), RTLD_NOW);
  }

  std::string compile(const std::string& source, int architecture) const {
    const int target = nearest_known(architecture);
    const bool is_known = target == architecture;
    const std::string for_target = (is_known ? "-arch=sm_" : "-arch=compute_") + std::to_string(target);
    const char* options[] = {for_target.c_str(), "--fmad=false", "--minimal"};

    nvrtcProgram program = nullptr;
    check(nvrtcCreateProgram(&program, source.c_str(), "yoke.cu", 0, nullptr, nullptr));
    const std::unique_ptr<nvrtcProgram, decltype(nvrtcDestroyProgram)> owner(&program, nvrtcDestroyProgram);
    const auto text = [&](auto get_size, auto get) {
      std::size_t size = 0;
      check(get_size(program, &size));
      std::string bytes(size, '\0');
      check(get(program, bytes.data()));
      return bytes;
    };
    const nvrtcResult status = nvrtcCompileProgram(program, std::size(options), options);
    if (status != NVRTC_SUCCESS) check(status, text(nvrtcGetProgramLogSize, nvrtcGetProgramLog));
    return is_known ? text(nvrtcGetCUBINSize, nvrtcGetCUBIN) : text(nvrtcGetPTXSize, nvrtcGetPTX);
  }

 private:
  void check(nvrtcResult status, const std::string& log = {}) const {
    if (status != NVRTC_SUCCESS)
      throw Error(std::string("compiling a GPU kernel failed: ") + nvrtcGetErrorString(status) + " " + log.c_str());
  }

  /// The latest architecture that NVRTC knows and that is no later than this one.
  int nearest_known(int architecture) const {
    int count = 0;
    check(nvrtcGetNumSupportedArchs(&count));
    std::vector<int> ascending(count);
    check(nvrtcGetSupportedArchs(ascending.data()));
    const auto later = std::ranges::upper_bound(ascending, architecture);
    if (later == ascending.begin()) throw Error("this GPU is older than any that the CUDA toolkit compiles for");
    return later[-1];
  }
};

int current_architecture() {
  int device = 0, major = 0, minor = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device), "cudaDeviceGetAttribute");
  check(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device), "cudaDeviceGetAttribute");
  return 10 * major + minor;
}

}  // namespace

std::string compile_for_gpu(const std::string& source, int architecture, const Cache& cache) {
  const std::string name = "kernel-" + std::to_string(hash_of(source, architecture, CUDART_VERSION));
  if (const std::optional<std::string> kept = cache.read(name)) return *kept;
  static const Nvrtc nvrtc;
  const std::string image = nvrtc.compile(source, architecture);
  cache.write(name, image);
  return image;
}

CompiledKernel::CompiledKernel(CudaContext& context, const std::string& source, const char* name) {
  const std::string image = compile_for_gpu(source, current_architecture(), Cache(cache_folder(context)));
  CUmodule module = nullptr;  // the runtime library can load code only from CUDA 12.8 on
  check(YOKE_DRIVER(cuModuleLoadData)(&module, image.data()), "loading a compiled kernel");
  module_ = std::shared_ptr<void>(module, YOKE_DRIVER(cuModuleUnload));
  check(YOKE_DRIVER(cuModuleGetFunction)(&function_, module, name), "loading a compiled kernel");
  int version = 0;
  check(YOKE_DRIVER(cuFuncGetAttribute)(&version, CU_FUNC_ATTRIBUTE_PTX_VERSION, function_), "cuFuncGetAttribute");
  starts_early_ = version >= 90;
}

void CompiledKernel::launch(CudaContext& context, unsigned blocks, unsigned threads,
                            const void* const* parameters) const {
  CUlaunchAttribute early{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  early.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{blocks, 1, 1, threads, 1, 1, 0, context.stream(), &early, starts_early_ ? 1U : 0U};
  check(YOKE_DRIVER(cuLaunchKernelEx)(&config, function_, const_cast<void**>(parameters), nullptr),
        "launching a kernel");
}

}  // namespace yoke::detail
