#pragma once

#include <map>

#include "backends/launcher.hpp"

// How a region gets to a worker without its weights.
namespace tool {

/// A worker maps a model's file once, and is then sent only ids. Of a model without a file it is sent the cut.
void send_region(const culprit::region<model>& r, culprit::arguments<const batch> inputs,
                 const std::filesystem::path& folder);

class region_receiver {
 public:
  culprit::loaded<model> operator()(const std::filesystem::path& folder);

 private:
  struct mapped {
    std::shared_ptr<const model> graph;
    culprit::indexed_graph<model> whole;
  };

  std::map<std::filesystem::path, mapped> models_;
};

}  // namespace tool
