// Stands in for the one function that ONNX Runtime exports, so that the tool runs the user's own build of it.
#include <dlfcn.h>
#include <onnxruntime_c_api.h>

#include <cstdlib>
#include <iostream>
#include <string>

namespace {

constexpr std::uint32_t oldest_runtime = 23;

[[noreturn]] void refuse_runtime(const std::string& why) {
  std::cerr << "culprit-onnx: cannot use ONNX Runtime: " << why << '\n';
  std::exit(2);
}

const OrtApiBase& users_runtime() {
  static const OrtApiBase* const base = [] {
    const char* file = std::getenv("CULPRIT_ONNXRUNTIME_LIBRARY");
    if (file == nullptr) refuse_runtime("CULPRIT_ONNXRUNTIME_LIBRARY is not set");
    void* library = ::dlopen(file, RTLD_NOW | RTLD_LOCAL);
    void* entry = library == nullptr ? nullptr : ::dlsym(library, "OrtGetApiBase");
    if (entry == nullptr) refuse_runtime(::dlerror());
    return reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
  }();
  return *base;
}

/// Each version's table of functions begins with the previous one's.
const OrtApi* oldest_api(std::uint32_t) noexcept {
  const OrtApi* api = users_runtime().GetApi(oldest_runtime);
  if (api == nullptr)
    refuse_runtime(std::string("it is ") + users_runtime().GetVersionString() + "; expected 1.23 or later");
  return api;
}

}  // namespace

const OrtApiBase* OrtGetApiBase() noexcept {
  static const OrtApiBase base{oldest_api, users_runtime().GetVersionString};
  return &base;
}
