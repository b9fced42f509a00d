#pragma once

#include <culprit/guard/errors.hpp>
#include <culprit/isolate/detail/temporary_folder.hpp>
#include <culprit/tensor/detail/file.hpp>
#include <memory>

namespace culprit {

/// Joins the steps of an ahead-of-time compiler into a compile function for a guard:
///
///   export_graph(graph, inputs) gives anything; whatever it throws is an export_error
///   package(exported, folder)   writes into an empty folder
///   load(folder)                gives the callable; the folder lives as long as that does
template <class Export, class Package, class Load>
auto ahead_of_time(Export export_graph, Package package, Load load) {
  return [=]<class Source, class Inputs>(const Source& g, Inputs& inputs)
    requires std::invocable<const Export&, const Source&, Inputs&>
  {
    const auto exported = [&] {
      try {
        return export_graph(g, inputs);
      } catch (const error&) {
        throw;
      } catch (...) {
        throw export_error(detail::current_message());
      }
    }();
    const auto folder = std::make_shared<const detail::temporary_folder>();
    package(exported, folder->path());
    using program = decltype(load(folder->path()));
    return [folder, run = std::make_shared<program>(load(folder->path()))]<class Values>(Values& values)
      requires std::invocable<program&, Values&>
    { return (*run)(values); };
  };
}

}  // namespace culprit
