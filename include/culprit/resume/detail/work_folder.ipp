#pragma once

#include <atomic>
#include <culprit/isolate/detail/temporary_folder.hpp>
#include <culprit/resume/detail/journal.hpp>
#include <culprit/resume/detail/value_cache.hpp>
#include <culprit/resume/work_folder.hpp>

namespace culprit {
namespace detail {

/// Stands between a search and its backends, which then exchange stand-ins for values.
class workplace {
 public:
  // A window of results is held by the backend and by the search at once, beside the cache and the
  // window's inputs.
  static constexpr std::size_t shares = 5;

  workplace(work_folder chosen, value_codec codec, std::shared_ptr<const graph_index> graph)
      : chosen_(std::move(chosen)),
        graph_(std::move(graph)),
        temporary_(chosen_.path.empty() ? std::make_unique<temporary_folder>() : nullptr),
        journal_(chosen_.path.empty() ? nullptr : std::make_unique<journal>(chosen_.path)),
        cache(temporary_ ? temporary_->path() : chosen_.path / "store", std::move(codec), share()) {
    if (!journal_) return;
    check_is_own_note(chosen_.path / "smallest.json");
    // What a search that was killed may have left.
    std::error_code absent;
    for (const auto& file : std::filesystem::directory_iterator(chosen_.path / "store" / "data", absent)) {
      const bool is_draft =
          file.path().stem().string().size() == 32 && file.path().extension().string().starts_with(".part");
      if (is_draft) std::filesystem::remove(file, absent);
    }
  }

  [[nodiscard]] std::size_t share() const { return (chosen_.memory_limit + shares - 1) / shares; }

  std::vector<any_value> run(const runner& backend, const region_ids& region, std::span<const any_value> inputs) {
    std::vector<any_value> results = backend(region, cache.open_each(inputs));
    for (any_value& result : results) result = cache.wrap(std::move(result));
    return results;
  }

  std::vector<any_value> run_or_replay(const runner& candidate, const std::vector<std::string>& passes_off,
                                       const region_ids& region, std::span<const any_value> inputs) {
    if (!journal_) return run(candidate, region, inputs);
    document what{region.ops, region.outputs, digests(inputs)};
    for (const std::string& pass : passes_off) what.push_back(escaped(pass));
    const std::string key = hash_of(what.dump());
    while (const std::optional<document> earlier = journal_->take(key)) {
      has_replayed = true;
      if (auto values = replay(*earlier)) return std::move(*values);
    }
    std::vector<any_value> results;
    try {
      results = run(candidate, region, inputs);
    } catch (...) {
      journal_->append({{"key", key}, {"failure", failure_document(current_failure())}});
      throw;
    }
    document manifests = document::array();
    for (const any_value& result : results) manifests.push_back(cache.manifest(result));
    journal_->append({{"key", key}, {"values", std::move(manifests)}});
    return results;
  }

  /// The reference's values show a change in the weights, which the traits do not.
  void open_journal(std::span<const any_value> reference_values, const stock_rule& rule) {
    if (!journal_) return;
    std::vector<any_value> inputs;
    for (const value_id v : graph_->inputs()) inputs.push_back(reference_values[to_index(v)]);
    document structure = document::array();
    for (const node_id n : graph_->ops())
      structure.push_back({escaped(graph_->name(n)), escaped(graph_->op(n)),
                           std::vector(graph_->inputs(n).begin(), graph_->inputs(n).end())});
    document identity = text_map_document(chosen_.identity);
    identity["the graph"] = hash_of(structure.dump());
    identity["the inputs"] = hash_of(digests(inputs).dump());
    identity["the reference's values"] = hash_of(digests(reference_values).dump());
    identity["the tolerance"] = rule_document(rule);
    const std::string note = journal_->start(identity);
    if (journal_->is_empty()) remove_folder(chosen_.path / "smallest.json");
    if (!note.empty() && chosen_.on_note) chosen_.on_note(note);
  }

  void discard_journal() {
    journal_->discard();
    has_replayed = has_failed_ = false;
    smallest_ = SIZE_MAX;
    if (chosen_.on_note) chosen_.on_note("starting afresh, because a stored failure no longer fails");
  }

  void forget_loss() {
    if (journal_) journal_->drop_latest_failures();
  }

  /// A `clean` verdict rests on this run alone, and the candidate may have changed in ways that no identity shows.
  void forget_if_clean(const outcome& result) {
    has_failed_ = has_failed_ || result.failed();
    if (journal_ && !has_failed_ && result.passed() && result.region->ops.size() == graph_->ops().size())
      journal_->drop_appended();
  }

  void keep_if_smallest(const outcome& result) {
    if (!journal_ || !result.failed() || result.unwanted || result.region->ops.size() >= smallest_) return;
    smallest_ = result.region->ops.size();
    document kept{{"version", journal::version}, {"failure", failure_document(result)}};
    for (const node_id n : result.region->ops) kept["ops"].push_back(escaped(graph_->name(n)));
    write_file(chosen_.path / "smallest.json", kept.dump(1));
  }

 private:
  static void check_is_own_note(const std::filesystem::path& file) {
    std::error_code absent;
    if (!std::filesystem::exists(file, absent)) return;
    const document note = document::parse(read_file(file), nullptr, false);
    if (!note.contains("version") || !note.contains("failure"))
      throw bad_input(quote(file.string()) + " is not culprit's, and would be replaced; expected another work folder");
  }

  document digests(std::span<const any_value> values) {
    document out = document::array();
    for (const any_value& value : values) out.push_back(value ? cache.digest(value) : "");
    return out;
  }

  /// Nothing if its data is lost.
  std::optional<std::vector<any_value>> replay(const document& entry) {
    if (entry.contains("failure")) throw_failure(failure_from(entry["failure"]));
    std::vector<any_value> values;
    try {
      for (const document& manifest : entry.at("values")) values.push_back(cache.restore(manifest));
    } catch (const bad_input&) {
      return std::nullopt;
    }
    return values;
  }

  work_folder chosen_;
  std::shared_ptr<const graph_index> graph_;
  std::unique_ptr<temporary_folder> temporary_;
  std::unique_ptr<journal> journal_;
  std::size_t smallest_ = SIZE_MAX;
  bool has_failed_ = false;

 public:
  value_cache cache;
  std::atomic<bool> has_replayed = false;
};

}  // namespace detail

void work_folder::wrap(problem& bound, detail::value_codec codec) const {
  using values = std::span<const any_value>;
  if (path.empty() && memory_limit == 0) return;
  work_folder chosen = *this;
  for (const auto& [key, paths] : files) {
    for (const std::filesystem::path& file : paths) chosen.identity[key] += detail::hash_of_file(file);
  }
  if (!bound.worker.name.empty()) chosen.identity.emplace("the candidate", bound.worker.name);
  const auto place = std::make_shared<detail::workplace>(std::move(chosen), std::move(codec), bound.graph);
  const auto plain = std::make_shared<const problem>(bound);
  const auto journalled = [place](const runner& candidate, const std::vector<std::string>& passes_off) -> runner {
    return [=](const region_ids& region, values inputs) {
      return place->run_or_replay(candidate, passes_off, region, inputs);
    };
  };

  for (any_value& input : bound.inputs) input = place->cache.wrap(input, true);
  bound.open = [place](const any_value& v) { return place->cache.open(v); };
  bound.bytes_of = detail::value_cache::bytes_of;
  bound.window_bytes = place->share();
  bound.reference = [=](const region_ids& region, values inputs) {
    return place->run(plain->reference, region, inputs);
  };
  bound.candidate = journalled(plain->candidate, {});
  bound.candidate_without = [=](const std::vector<std::string>& names) {
    return journalled(plain->candidate_without(names), names);
  };
  bound.judge = [=](value_id v, detail::grade g, const any_value& expected, const any_value& actual,
                    comparison& figures) {
    return plain->judge(v, g, place->cache.open(expected), place->cache.open(actual), figures);
  };
  bound.on_reference = [=](values all) { place->open_journal(all, plain->rule); };
  bound.on_lost = [=] { place->forget_loss(); };
  bound.stored = {[=] { return place->has_replayed.load(); },
                  [=](const region_ids& region, values inputs) { return place->run(plain->candidate, region, inputs); },
                  [=] { place->discard_journal(); }};
  bound.on_step = [=](const step& s) {
    place->forget_if_clean(s.result);
    place->keep_if_smallest(s.result);
    if (plain->on_step) plain->on_step(s);
  };
  if (bound.export_region) {
    bound.export_region = [=](const region_ids& region, values inputs, const std::string& label) {
      plain->export_region(region, place->cache.open_each(inputs), label);
    };
  }
}

}  // namespace culprit
