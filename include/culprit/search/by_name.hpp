#pragma once

#include <culprit/search/accumulate.hpp>
#include <culprit/search/adaptive.hpp>
#include <culprit/search/binary.hpp>
#include <culprit/search/block.hpp>
#include <culprit/search/defined.hpp>
#include <culprit/search/sequential.hpp>
#include <culprit/search/skip.hpp>

namespace culprit::search {

/// The policy that a command line or a script names.
struct by_name {
  std::string name = "adaptive";
  double rounding = 0;                 ///< for `adaptive`
  std::vector<std::string> skipped{};  ///< for `skip`

  /// Without `all_outputs`, some policies miss a wrong op that does not feed the
  /// last of a range; this says whether it is one of them.
  [[nodiscard]] bool needs_all_outputs() const { return name != "sequential" && name != "accumulate"; }

  void operator()(prober& p, findings& out) const {
    const auto ran = [&](const auto& policy) { return policy.name == name && (policy(p, out), true); };
    if (ran(adaptive{.rounding = rounding}) || ran(sequential{}) || ran(binary{}) || ran(accumulate{}) ||
        ran(skip{skipped}) || ran(defined{}) || ran(block{}))
      return;
    throw bad_input("there is no search " + detail::quote(name) +
                    "; expected adaptive, sequential, binary, accumulate, skip, defined or block");
  }
};

}  // namespace culprit::search
