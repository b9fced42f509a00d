#pragma once

#include "devices.hpp"
#include "plain_list.hpp"
#include "session.hpp"

namespace gguf_tool {

/// A `session` in a worker process of its own.
class live_run {
 public:
  /// The logits, or how it failed.
  struct reply {
    culprit::outcome result;
    std::optional<value> logits{};
  };

  explicit live_run(culprit::any_backend<plain_list, value> worker,
                    std::shared_ptr<const std::filesystem::path> scratch)
      : worker_(std::move(worker)), scratch_(std::move(scratch)) {}

  /// Throws bad_input if llama.cpp refuses the model or the settings.
  reply decode(const batch& next);

  /// In the last step. An op that it did not reach counts as the candidate's.
  [[nodiscard]] placement placement_of(node t) const;
  /// Whether the last step showed attention as products and a softmax.
  [[nodiscard]] bool lacks_flash_attention() const;

 private:
  culprit::any_backend<plain_list, value> worker_;
  std::shared_ptr<const std::filesystem::path> scratch_;
  std::map<std::string, placement> placements_;
};

class live_launcher {
 public:
  /// In a worker it never returns.
  live_launcher(int argc, char** argv);

  /// An empty `device` means the CPU's plain kernels.
  [[nodiscard]] live_run start(const request& asked, const std::filesystem::path& model, const std::string& device,
                               const llama_settings& settings, std::size_t length) const;

 private:
  culprit::workers<plain_list, value> workers_;
};

/// Both kinds of worker.
struct launchers {
  device_launcher regions;
  live_launcher live;
};

}  // namespace gguf_tool
