#pragma once

#include <culprit/compare/comparison.hpp>
#include <culprit/compare/element_test.hpp>

namespace culprit {

enum class instruction_set : std::uint8_t { portable, avx2, avx512 };

/// Measures two tensors in host memory, in one pass.
struct cpu_kernel {
  unsigned threads = 0;                              ///< at most this many; 0 for one a core
  instruction_set widest = instruction_set::avx512;  ///< used only if the processor has it

  CULPRIT_LINKAGE comparison operator()(const tensor_view& expected, const tensor_view& actual,
                                        const element_test& test) const;
};

}  // namespace culprit

#ifndef CULPRIT_COMPILED
#include <culprit/compare/detail/cpu_kernel.ipp>
#endif
