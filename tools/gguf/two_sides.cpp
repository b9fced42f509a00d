#include "two_sides.hpp"

#include "agreement.hpp"
#include "conversion.hpp"
#include "harm.hpp"
#include "llama_flags.hpp"

namespace gguf_tool {
namespace {

/// The items of a list that are the candidate's, and not the reference's.
struct changes {
  std::set<std::size_t> items;
};

/// Searches a list of differences, of which `judge` tells whether some more of them do harm.
culprit::report blame(const plain_list& list,
                      const std::function<culprit::comparison(const changes&, const changes&)>& judge, effort& spent) {
  const auto side = [](bool is_candidate) -> culprit::any_backend<plain_list, changes> {
    return [is_candidate](const culprit::region<plain_list>& r, culprit::arguments<changes> inputs) {
      std::map<std::size_t, changes> after;
      for (std::size_t i = 0; i < inputs.size(); ++i) after[r.inputs()[i]] = inputs[i];
      for (const std::size_t item : r.ops()) {
        after[item] = r.graph().is_chain ? after[item - 1] : changes();
        if (is_candidate) after[item].items.insert(item);
      }
      std::vector<changes> out;
      for (const std::size_t item : r.outputs()) out.push_back(after[item]);
      return out;
    };
  };
  return spent.search<plain_list, changes>(list, side(false), side(true), judge, 0);
}

std::string without_type(const std::string& setting) { return setting.substr(setting.find(':') + 1); }

class side_comparison {
 public:
  side_comparison(const live_launcher& workers, const request& asked, const device_verdict& on_device,
                  const rounding_book& rounding, effort& spent)
      : workers_(workers),
        asked_(asked),
        on_device_(on_device),
        spent_(spent),
        limit_(rounding.limit_for(logits_name)),
        first_path_(asked.trusted.value_or(asked.source)),
        first_(first_path_),
        second_(asked.source),
        trusted_(asked.reference_beside(on_device.settings)) {}

  sides_verdict run() && {
    try {
      const value expected = logits_of(first_path_, "", trusted_);
      if (!on_device_.report && on_device_.report.whole && on_device_.report.whole->kind != culprit::status::mismatch)
        return {};
      const value actual = logits_of(asked_.source, asked_.candidate, on_device_.settings);
      tell(agreement_of(expected, actual));
      const bool is_broken = on_device_.report.reason == culprit::reason::nothing_compared;
      if (on_device_.report || is_broken) explain(expected, actual);
      if (is_broken && out_.report && out_.report->culprits.empty()) out_.report.reset();
    } catch (const budget_ended& end) {
      if (out_.report && !*out_.report) {
        out_.report->warnings.push_back(end.what() + std::string(", so the tensors are not ranked"));
      } else if (on_device_.report) {
        out_.report = unexplained(on_device_.report.graph, end);
      }
    }
    return std::move(out_);
  }

 private:
  /// At positions that are spread over the tokens.
  value logits_of(const std::filesystem::path& model, const std::string& device, const llama_settings& settings,
                  std::size_t count = SIZE_MAX) {
    constexpr std::size_t most_positions = 128;
    count = std::min(count, on_device_.tokens.size());
    const std::size_t stride = (count + most_positions - 1) / most_positions;
    const std::size_t width = step_width(settings);
    live_run live = workers_.start(asked_, model, device, settings, count);
    std::vector<std::uint8_t> rows;
    std::int64_t words = 1;
    for (std::size_t begin = 0; begin < count; begin += width) {
      spent_.check_time();
      spent_.show(model.filename().string() + " with " + flags_text(settings) + ": position " + std::to_string(begin));
      batch next;
      for (std::size_t at = begin; at < std::min(count, begin + width); ++at) {
        next.tokens.push_back(on_device_.tokens[at]);
        next.is_wanted.push_back((count - 1 - at) % stride == 0);
      }
      const live_run::reply reply = live.decode(next);
      spent_.check_time();
      if (!reply.logits)
        throw culprit::reference_error("llama.cpp fails with " + flags_text(settings) + ": " + reply.result.message);
      rows.insert(rows.end(), reply.logits->bytes().begin(), reply.logits->bytes().end());
      words = width_of(*reply.logits);
    }
    return float_rows(words, std::move(rows));
  }

  void tell(const agreement& seen) {
    out_.fields["agreement"] = {{"positions", seen.positions},
                                {"same_top_token", seen.same_top},
                                {"mean_kl", seen.mean_kl},
                                {"max_kl", seen.most_kl}};
    out_.lines += "agreement: the same top token at " + std::to_string(seen.same_top) + " of " +
                  tool::count_of(seen.positions, "position") + "; the KL divergence is " + tool::rounded(seen.mean_kl) +
                  " on average, and " + tool::rounded(seen.most_kl) + " at most\n";
  }

  [[nodiscard]] culprit::report nothing_to_blame() const {
    culprit::report out = on_device_.report;
    out.verdict = culprit::verdict::clean;
    return out;
  }

  /// The tensors, and the types of the cache: what may lose precision.
  culprit::report blame_tensors() {
    for (const auto& [name, weight] : second_.weights) {
      if (asked_.trusted && first_.weights.contains(name))
        lossy_.items.push_back({name, ggml_type_name(weight.tensor->type)});
    }
    const std::size_t tensors = lossy_.items.size();
    for (const char* flag : {"-ctk", "-ctv"}) {
      if (trusted_.at(flag) != on_device_.settings.at(flag))
        lossy_.items.push_back({flag, on_device_.settings.at(flag)});
    }
    if (lossy_.items.empty()) return nothing_to_blame();
    std::vector<culprit::comparison> verdicts(lossy_.items.size());
    for (std::size_t i = 0; i < tensors; ++i) {
      spent_.check_time();
      spent_.show("tensor " + std::to_string(i + 1) + " of " + std::to_string(tensors));
      const std::string& name = lossy_.items[i].name;
      verdicts[i] = compare_forms(first_.weights.at(name).tensor, second_.weights.at(name).tensor);
    }
    culprit::report report = blame(
        lossy_,
        [&](const changes&, const changes& made) {
          return made.items.empty() ? culprit::comparison() : verdicts[*made.items.begin()];
        },
        spent_);
    if (!report.culprits.empty()) report.next = "convert the model again, or tell the makers of the file";
    return report;
  }

  /// On the second file, with the reference's flags and the first file's metadata as the start.
  culprit::report blame_settings() {
    std::vector<std::string> keys;
    plain_list list{.items = {}, .is_chain = true};
    mended_ = trusted_;
    for (const auto& [flag, text] : on_device_.settings) {
      if (!only_rearranges(flag) || trusted_.at(flag) == text) continue;
      keys.push_back(flag);
      list.items.push_back({flag, text + " for " + trusted_.at(flag)});
    }
    for (const auto& [key, text] : first_.metadata) {
      const bool is_there = second_.metadata.contains(key);
      if (is_there && second_.metadata.at(key) == text) continue;
      mended_[keys.emplace_back(key)] = text;
      list.items.push_back(
          {key, (is_there ? without_type(second_.metadata.at(key)) : "nothing") + " for " + without_type(text)});
    }
    if (keys.empty()) return nothing_to_blame();
    std::map<std::set<std::size_t>, value> known;
    const auto logits_after = [&](const changes& made) {
      llama_settings settings = mended_;
      for (const std::size_t i : made.items)
        keys[i].starts_with('-') ? void(settings[keys[i]] = on_device_.settings.at(keys[i]))
                                 : void(settings.erase(keys[i]));
      if (!known.contains(made.items)) known.emplace(made.items, logits_of(asked_.source, "", settings));
      return known.at(made.items);
    };
    culprit::report report = blame(
        list,
        [&](const changes& one, const changes& other) {
          return within(limit_, logits_after(one), logits_after(other));
        },
        spent_);
    if (!report.culprits.empty())
      report.next = "use the reference's value of that setting: it changes the result on the plain CPU too";
    if (report) {
      for (const plain_list::item& item : list.items) {
        if (!item.name.starts_with('-'))
          warnings_.push_back("the second file has " + item.kind + " as " + item.name +
                              ", which did not show on these tokens");
      }
    }
    return report;
  }

  void explain(const value& expected, const value& actual) {
    culprit::report& report = out_.report.emplace(blame_tensors());
    if (report) {
      if (culprit::report of_settings = blame_settings(); !of_settings) return void(report = std::move(of_settings));
    } else if (report.verdict != culprit::verdict::found) {
      return;
    }
    report.subject = on_device_.report.subject;
    report.covered = on_device_.report.covered + "; the reference's file and flags on the same tokens";
    report.warnings.insert(report.warnings.end(), warnings_.begin(), warnings_.end());
    const auto figures = std::make_shared<const culprit::comparison>(
        within(lossy_.items.empty() ? cache_slack * limit_ : asked_.threshold, expected, actual));
    if (report) {
      report.whole = {.kind = figures->passed ? culprit::status::pass : culprit::status::mismatch,
                      .score = figures->max_abs_error,
                      .difference = figures};
      if (figures->passed) return;
      report.verdict = culprit::verdict::drift;
    }
    rank(report, expected);
  }

  /// What only one of the files has.
  [[nodiscard]] std::string unmatched() const {
    std::string out;
    const auto add = [&](const auto& own, const auto& other) {
      for (const auto& entry : own) out += other.contains(entry.first) ? "" : (out.empty() ? "" : ", ") + entry.first;
    };
    add(first_.weights, second_.weights);
    add(second_.weights, first_.weights);
    add(second_.metadata, first_.metadata);
    return out;
  }

  std::map<std::string, double> harm_of_tensors(culprit::report& report) {
    constexpr std::size_t most_tokens = 32;
    const std::vector<llama_token> tokens(on_device_.tokens.data(),
                                          on_device_.tokens.data() + std::min(most_tokens, on_device_.tokens.size()));
    const hybrid_step step(first_path_, trusted_, tokens, second_);
    if (report.culprits.empty() &&
        !within(limit_, step.logits_with(step.swappable()), logits_of(asked_.source, "", mended_, tokens.size()))
             .passed) {
      report.verdict = culprit::verdict::unexplained;
      report.reason = culprit::reason::not_located;
      report.obstacle = "the files differ by more than their tensors' values" +
                        (unmatched().empty() ? "" : "; only one has " + unmatched());
      report.next = "compare the metadata of the two files";
      return {};
    }
    hybrid_step::names rest = step.swappable();
    for (const auto& names : report.names()) rest.erase(names.front());
    const std::map<std::string, double> harm = step.harm_of_each(rest, spent_);
    const double before = step.harm_of(rest);
    const hybrid_step::names worst = worst_of(harm);
    if (worst.empty()) return harm;
    std::erase_if(rest, [&](const std::string& name) { return worst.contains(name); });
    const std::string flags = widening_flags(worst, second_);
    out_.fields["quantize_flags"] = flags;
    out_.lines += "for llama-quantize: " + culprit::printable(flags) +
                  "\n  with those tensors from the first file, the KL divergence of the first " +
                  tool::count_of(tokens.size(), "position") + " goes from " + tool::rounded(before) + " to " +
                  tool::rounded(step.harm_of(rest)) + '\n';
    return harm;
  }

  /// Those with half of the harm, or a few of them.
  static hybrid_step::names worst_of(std::map<std::string, double> harm) {
    constexpr std::size_t most = 8;
    const auto total = [&] {
      return std::accumulate(harm.begin(), harm.end(), 0.0,
                             [](double sum, const auto& entry) { return sum + entry.second; });
    };
    hybrid_step::names out;
    for (const double half = total() / 2; total() > half && out.size() < most;)
      out.insert(
          harm.extract(std::ranges::max_element(harm, {}, [](const auto& entry) { return entry.second; })).key());
    return out;
  }

  void rank(culprit::report& report, const value& expected) {
    std::map<std::string, double> harm = asked_.trusted ? harm_of_tensors(report) : std::map<std::string, double>();
    for (const plain_list::item& item : lossy_.items) {
      if (!item.name.starts_with('-')) continue;
      llama_settings settings = trusted_;
      settings[item.name] = item.kind;
      settings["-fa"] = settings["-ctv"].find('q') == std::string::npos ? settings["-fa"] : "on";
      harm[item.name] = agreement_of(expected, logits_of(first_path_, "", settings)).mean_kl;
    }
    double total = 0;
    for (const auto& [name, kl] : harm) total += kl;
    for (const culprit::node_id n : report.graph->ops()) {
      if (const auto found = harm.find(report.graph->name(n)); found != harm.end() && found->second > 0)
        report.drift.push_back({n, found->second, found->second / total});
    }
    std::ranges::sort(report.drift, std::greater(), &culprit::error_source::added);
    if (report.verdict == culprit::verdict::drift)
      report.next = "keep the largest sources in a wider type, if the agreement is too low for you";
  }

  const live_launcher& workers_;
  const request& asked_;
  const device_verdict& on_device_;
  effort& spent_;
  double limit_;  // of logits that should differ only by the CPU's rounding
  std::filesystem::path first_path_;
  model_file first_, second_;
  llama_settings trusted_, mended_;
  plain_list lossy_;
  std::vector<std::string> warnings_;
  sides_verdict out_;
};

}  // namespace

sides_verdict compare_sides(const live_launcher& workers, const request& asked, const device_verdict& on_device,
                            const rounding_book& rounding, effort& spent) {
  return side_comparison(workers, asked, on_device, rounding, spent).run();
}

}  // namespace gguf_tool
