#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <culprit/adapt/onnx/ort.hpp>
#include <culprit/adapt/onnx/random_inputs.hpp>
#include <culprit/adapt/onnx/saving.hpp>
#include <culprit/guard/guard.hpp>

#include "support/scratch.hpp"

namespace {

using culprit::onnx::model;
using culprit::onnx::value;

/// A framework's own way to make a session, which knows nothing of regions.
auto create_session(const model& m, const std::vector<value>&) {
  const auto session = std::make_shared<Ort::Session>(culprit::onnx::ort{}.open(m.proto(), m.data_folder()));
  return [session, &m](const std::vector<value>& inputs) {
    std::vector<const char*> feed_names, fetch_names;
    std::vector<Ort::Value> feeds;
    for (const auto* input : m.inputs()) feed_names.push_back(input->name().c_str());
    for (const auto& output : m.proto().graph().output()) fetch_names.push_back(output.name().c_str());
    for (const value& input : inputs) feeds.push_back(culprit::detail::to_ort(input));
    std::vector<value> results;
    for (Ort::Value& fetched :
         session->Run({}, feed_names.data(), feeds.data(), feeds.size(), fetch_names.data(), fetch_names.size()))
      results.push_back(culprit::detail::from_ort(std::move(fetched)));
    return results;
  };
}

TEST_CASE("the guard wraps session creation, and heals ONNX Runtime's fusion of Pad and MaxPool") {
  const test::scratch folder;
  const model m = model::load(CULPRIT_FIXTURES "/onnx-v1/model.onnx");
  const std::vector<value> inputs = culprit::onnx::random_inputs(m).values;
  const culprit::onnx::ort plain{.optimize = false};
  culprit::guard_options<model, value> options{
      .framework = {.name = "onnx", .save = culprit::onnx::save_region, .load = culprit::onnx::load_region},
      .level = culprit::repro_level::accuracy,
      .folder = folder.path,
      .warn = nullptr};
  CHECK_THROWS_WITH_AS(culprit::guard(create_session, plain, options)(m)(inputs),
                       doctest::Contains("culprit: b (Pad), c (MaxPool)"), culprit::accuracy_error);

  options.heal = true;
  const culprit::guard healing(create_session, plain, options);
  const std::vector<value> expected = culprit::run(m, inputs, plain);
  CHECK(culprit::compare(expected, healing(m)(inputs)));
  CHECK(healing.metrics().back().result == "healed");
  CHECK_FALSE(culprit::compare(expected, healing.replay(folder / "1/culprits/1")));
}

}  // namespace
