#include <culprit/store/printed.hpp>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  for (const auto& form :
       culprit::parse_signature({reinterpret_cast<const char*>(data), size}, {{{"s0", 3}, {"s1", -1}}, 2})) {
    if (culprit::element_count(form.shape) < 1000 && culprit::make_input(form).shape() != form.shape) std::abort();
  }
  return 0;
} catch (const culprit::bad_input&) {
  return 0;
}
