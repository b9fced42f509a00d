#include "device_check.hpp"

#include "capture.hpp"

namespace gguf_tool {
namespace {

std::string positions_text(std::size_t begin, std::size_t end) {
  return end - begin == 1 ? "position " + std::to_string(begin)
                          : "positions " + std::to_string(begin) + " to " + std::to_string(end - 1);
}

culprit::report unsearched(std::shared_ptr<const culprit::graph_index> graph, std::optional<culprit::outcome> whole) {
  culprit::report out;
  std::tie(out.graph, out.whole) = std::pair(std::move(graph), std::move(whole));
  return out;
}

/// One go through the tokens.
class lockstep {
 public:
  /// Why another go is needed.
  enum class ending : std::uint8_t { done, without_flash_attention, with_full_cache };

  lockstep(const launchers& workers, const request& asked, rounding_book& rounding, effort& spent, device_verdict& out,
           bool has_full_cache)
      : workers_(workers),
        asked_(asked),
        rounding_(rounding),
        spent_(spent),
        out_(out),
        prompt_(out.tokens.size()),
        length_(asked.position ? std::max(prompt_, *asked.position + 1) : prompt_ + asked.decode),
        width_(step_width(out.settings)),
        has_full_cache_(has_full_cache) {
    if (const std::size_t cells = std::stoul(out.settings.at("-c")); cells > 0 && cells < length_)
      throw culprit::bad_input("-c is " + std::to_string(cells) + "; expected room for " +
                               tool::count_of(length_, "token"));
  }

  ending run() {
    live_run live = workers_.live.start(asked_, asked_.source, asked_.candidate, out_.settings, length_);
    const std::size_t last = asked_.position.value_or(length_ - 1);
    while (end_ <= last) {
      begin_ = end_;
      end_ = begin_ < prompt_ ? std::min(begin_ + width_, prompt_) : begin_ + 1;
      if (const std::optional<ending> stop = take_step(live, std::min(last, end_ - 1))) return *stop;
    }
    if (checked_ops_ == 0)
      throw culprit::bad_input("llama.cpp gives " + asked_.candidate +
                               " no op of this run; expected another device, more layers or a longer prompt");
    // Experts may flip here and there, but not at most steps.
    if (2 * strays_ > compared_) return leave_unexplained();
    conclude_clean();
    return ending::done;
  }

 private:
  [[nodiscard]] std::string step_name() const {
    return (begin_ < prompt_ ? "the prompt's " : "decode step " + std::to_string(begin_ - prompt_ + 1) + ", at ") +
           positions_text(begin_, end_);
  }

  value run_reference(const batch& next, const live_run& live) {
    if (!recorder_) {
      if (out_.settings.at("-fa") == "auto") out_.settings["-fa"] = live.lacks_flash_attention() ? "off" : "on";
      llama_settings own = out_.settings;
      // Each op on the cache copies all of it.
      if (!has_full_cache_) own["-c"] = std::to_string(length_);
      recorder_.emplace(asked_.source, own, length_);
    }
    out_.check.reset();
    out_.scratch = culprit::workers<ggml_cgraph, value>::scratch();
    value logits = recorder_->save_step(next, *out_.scratch, [&](node t) { return live.placement_of(t); });
    out_.step = std::make_unique<const saved_graph>(*out_.scratch);
    if (end_ >= prompt_ && end_ < length_)
      out_.tokens.push_back(
          static_cast<llama_token>(std::ranges::max_element(floats_of(logits)) - floats_of(logits).begin()));
    return logits;
  }

  std::optional<ending> take_step(live_run& live, std::size_t wanted) {
    spent_.show(step_name() + ", of " + std::to_string(length_));
    batch next{{out_.tokens.data() + begin_, out_.tokens.data() + end_}, std::vector<bool>(end_ - begin_)};
    next.is_wanted[wanted - begin_] = true;
    spent_.count_probe(out_.step ? out_.step->ops.size() : 0);
    live_run::reply reply = live.decode(next);
    spent_.check_time();
    const value expected = run_reference(next, live);
    if (asked_.position && *asked_.position >= end_ && reply.logits) return std::nullopt;

    ++compared_;
    const auto differs = [&](double slack) {
      return !reply.logits || !within(slack * rounding_.limit_for(logits_name), expected, *reply.logits).passed;
    };
    const bool is_due = asked_.checks_each_step || compared_ == 1 || end_ >= prompt_;
    spent_.log(
        step_name() + ": llama.cpp " +
        (reply.logits ? "gives logits with an NMSE of " + tool::rounded(noise_of(expected, *reply.logits)) : "fails"));
    if (!is_due && !differs(1)) return note_margin(expected, reply);
    if (const std::optional<ending> stop = check_step()) return stop;

    if ((differs(cache_slack) && reply.logits) || (asked_.has_two_sides() && compared_ == 1))
      rounding_.measure(*out_.step);
    if (!differs(cache_slack)) return note_margin(expected, reply);

    stray_ = reply.result;
    if (reply.logits) {
      stray_.kind = culprit::status::mismatch;
      stray_.difference = std::make_shared<const culprit::comparison>(
          within(cache_slack * rounding_.limit_for(logits_name), expected, *reply.logits));
    }
    stray_place_ = step_name();
    ++strays_;
    const bool has_experts = std::ranges::any_of(out_.step->ops, [](node t) { return t->op == GGML_OP_MUL_MAT_ID; });
    const bool may_be_a_flip = has_experts && stray_.difference && stray_.difference->nonfinite_mismatches == 0;
    return may_be_a_flip ? std::nullopt : std::optional(leave_unexplained());
  }

  std::nullopt_t note_margin(const value& expected, const live_run::reply& reply) {
    const culprit::comparison figures = within(0, expected, reply.logits.value_or(expected));
    if (!margin_.difference || figures.nmse > margin_.difference->nmse)
      margin_ = {.score = figures.max_abs_error, .difference = std::make_shared<const culprit::comparison>(figures)};
    return std::nullopt;
  }

  std::optional<ending> check_step() {
    spent_.show(step_name() + ", op by op");
    out_.check = std::make_unique<const step_check>(workers_.regions, asked_, *out_.step, rounding_, spent_);
    const screening& screened = out_.check->screened;
    // llama.cpp's own rule, for a run that ended before it could show its choice.
    if (asked_.settings.at("-fa") == "auto" && screened.refused.contains(GGML_OP_FLASH_ATTN_EXT))
      return ending::without_flash_attention;
    ++checked_steps_;
    checked_ops_ += screened.checked;
    for (const auto& [kind, count] : screened.elsewhere) elsewhere_[kind] += count;
    if (!out_.check->result.failed()) return std::nullopt;

    culprit::report& report = out_.report = out_.check->search();
    if (report) {
      report.verdict = culprit::verdict::unexplained;
      report.reason = culprit::reason::unproved;
      report.intermittent = true;
      report.obstacle = "an op failed once, and not in the search: " + to_string(out_.check->result, *report.graph);
    }
    describe(step_name());
    report.warnings.push_back("this is " + step_name() + ", and no later step was checked");
    return ending::done;
  }

  ending leave_unexplained() {
    if (!has_full_cache_) return ending::with_full_cache;
    culprit::report& report = out_.report = unsearched(out_.step->indexed().shared_index(), stray_);
    report.reason = culprit::reason::not_located;
    report.obstacle = "llama.cpp's own run fails at " + stray_place_ +
                      ", but that step passes from the CPU's cache, op by op and whole";
    report.next = "try -nkvo, a smaller -ngl or another -ub: the fault may lie in what the device keeps between steps";
    describe(stray_place_);
    return ending::done;
  }

  void conclude_clean() {
    culprit::report& report = out_.report = unsearched(out_.step->indexed().shared_index(), margin_);
    report.verdict = culprit::verdict::clean;
    const std::string place = asked_.position ? step_name() : positions_text(0, length_);
    report.covered = "llama.cpp's own run of " + place + "; " + std::to_string(checked_steps_) + " of " +
                     tool::count_of(compared_, "step") + " also op by op, with " + tool::count_of(checked_ops_, "op") +
                     " on " + asked_.candidate;
    if (strays_ > 0)
      report.warnings.push_back("the logits differ in " + tool::count_of(strays_, "step") +
                                ", as they do where rounding picks another expert");
    describe(place);
  }

  void describe(const std::string& place) {
    out_.report.subject.emplace_back("step", place);
    std::string kinds;
    for (const auto& [kind, count] : elsewhere_)
      kinds += (kinds.empty() ? "" : ", ") + kind + " (" + std::to_string(count) + ')';
    if (!kinds.empty()) out_.report.subject.emplace_back("elsewhere", kinds);
  }

  const launchers& workers_;
  const request& asked_;
  rounding_book& rounding_;
  effort& spent_;
  device_verdict& out_;
  std::size_t prompt_, length_, width_;
  bool has_full_cache_;
  std::optional<model_recorder> recorder_;
  std::size_t begin_ = 0, end_ = 0;  // of the current step
  std::size_t compared_ = 0, checked_steps_ = 0, checked_ops_ = 0, strays_ = 0;
  std::map<std::string, std::size_t> elsewhere_;
  culprit::outcome margin_, stray_;
  std::string stray_place_;
};

}  // namespace

culprit::report unexplained(std::shared_ptr<const culprit::graph_index> graph, const budget_ended& end) {
  culprit::report out = unsearched(std::move(graph), std::nullopt);
  out.stopped = end.what();
  out.reason = culprit::reason::budget;
  return out;
}

device_verdict check_device(const launchers& workers, const request& asked, rounding_book& rounding, effort& spent) {
  const std::vector<llama_token> prompt = prompt_of(asked);
  device_verdict out{.report = {}, .settings = asked.settings, .tokens = {}};
  const auto last_graph = [&] {
    static const plain_list nothing;
    return out.step ? out.step->indexed().shared_index() : culprit::indexed_graph(nothing).shared_index();
  };
  try {
    for (bool has_full_cache = asked.settings.at("-c") != "0";;) {
      out.tokens = prompt;
      const lockstep::ending end = lockstep(workers, asked, rounding, spent, out, has_full_cache).run();
      if (end == lockstep::ending::done) return out;
      end == lockstep::ending::with_full_cache ? void(has_full_cache = true) : void(out.settings["-fa"] = "off");
    }
  } catch (const budget_ended& end) {
    out.report = unexplained(last_graph(), end);
  } catch (const culprit::reference_error& problem) {
    // The other side can still show which tensor or setting does that.
    if (!asked.has_two_sides()) throw;
    out.report = unsearched(last_graph(), std::nullopt);
    out.report.reason = culprit::reason::nothing_compared;
    out.report.obstacle = problem.what();
  }
  return out;
}

}  // namespace gguf_tool
