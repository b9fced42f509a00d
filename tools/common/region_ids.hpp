#pragma once

#include <culprit/graph/region.hpp>
#include <istream>
#include <ostream>

// A worker that has loaded a whole graph is sent only the ids of a region.
namespace tool {

inline void write_ids(std::ostream& out, const culprit::region_ids& region) {
  const auto write = [&](const auto& ids) {
    out << '\n' << ids.size();
    for (const auto id : ids) out << ' ' << culprit::to_index(id);
  };
  write(region.ops);
  write(region.constants);
  write(region.inputs);
  write(region.outputs);
}

inline culprit::region_ids read_ids(std::istream& in) {
  const auto read = [&]<class Id>(std::vector<Id>& ids) {
    std::size_t count = 0;
    in >> count;
    for (std::size_t id = 0; ids.size() < count && in >> id;) ids.push_back(static_cast<Id>(id));
  };
  culprit::region_ids region;
  read(region.ops);
  read(region.constants);
  read(region.inputs);
  read(region.outputs);
  return region;
}

}  // namespace tool
