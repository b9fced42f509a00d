#include <culprit/tensor/npy.hpp>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  const std::string written = culprit::to_npy(culprit::parse_npy({reinterpret_cast<const char*>(data), size}));
  if (culprit::to_npy(culprit::parse_npy(written)) != written) std::abort();
  return 0;
} catch (const culprit::bad_input&) {
  return 0;
}
