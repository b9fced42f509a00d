#pragma once

#include "tolerance/precision.hpp"

namespace tool {

/// What a search runs with.
struct subject {
  subject(const launcher& starter, find_request asked, const sample_set& samples, const value_rules& judge)
      : runtimes(starter),
        request(std::move(asked)),
        inputs(samples),
        rules(judge),
        candidate(start(request.candidate, request.worker)),
        reference(start(request.reference, request.for_reference())) {}

  const launcher& runtimes;
  find_request request;
  const sample_set& inputs;
  const value_rules& rules;
  batch_backend candidate, reference;

 private:
  [[nodiscard]] batch_backend start(const std::string& name, worker_request limits) const {
    limits.keeps_freed_memory = request.memory_limit == 0 && request.worker.memory_cap == 0;
    return runtimes.start_on_samples(inputs.size(), name, limits, request.scratch());
  }
};

}  // namespace tool
