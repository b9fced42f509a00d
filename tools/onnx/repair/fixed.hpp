#pragma once

#include "inquiry.hpp"

// The model that --fixed writes.
namespace tool {

struct fixed_model {
  bool is_written = false;
  std::string summary;                  ///< what it is, or why there is none
  std::size_t held_out = 0;             ///< samples on which it passed, and that it was not chosen on
  std::vector<std::string> restored{};  ///< the nodes of the first model that it has
};

/// Holds whole models against the first one, on the candidate's runtime with its default options.
class inspector {
 public:
  /// On the first `samples`.
  inspector(const launcher& runtimes, const inquiry& asked, std::size_t samples);

  /// Nothing if it passes. With two models, it has the inputs and the outputs of the second.
  [[nodiscard]] std::optional<std::string> failure_of(const model& made) const;

 private:
  const inquiry& asked_;
  sample_set inputs_;
  std::vector<batch> expected_;
  culprit::comparator<batch> compare_;
  batch_backend runtime_;
};

/// The bytes of its weights, in its bodies too.
double weight_of(const model& m);

/// Saves a model with a mark that lets a later search replace it.
void save_as_written(const model& m, const std::filesystem::path& file);

/// The model in float16, but for the ops that the plans have on the reference.
fixed_model write_mixed(const launcher& runtimes, const inquiry& done);

/// The second model, with as few pieces of the first put back as it needs.
fixed_model write_repaired(const launcher& runtimes, const inquiry& done);

}  // namespace tool
