#pragma once

#include "inputs/samples.hpp"

// What enters the body of a Loop or a Scan.
namespace tool {

/// Keeps the inputs of a body's runs. Of too many, it keeps the last and an even spread.
class visit_log {
 public:
  /// The first `own` inputs are new in each run.
  void add(std::string name, std::vector<value> inputs, std::size_t own);
  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] sample_set samples() const;

 private:
  struct visit {
    std::string name;
    std::vector<value> inputs;
    std::size_t number, bytes;
  };

  std::vector<visit> kept_;
  std::size_t count_ = 0, stride_ = 1;
};

bool is_true(const value& flag);

/// Does what the holder would, for one sample. `body` takes its own inputs, and then `outer`.
void iterate(const ::onnx::NodeProto& holder, std::vector<value> operands, const model& body,
             const std::vector<value>& outer, const backend& reference, const find_request& request,
             const std::string& sample, visit_log& log);

}  // namespace tool
