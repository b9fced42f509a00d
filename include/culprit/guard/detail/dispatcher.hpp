#pragma once

#include <culprit/guard/detail/supervisor.hpp>

namespace culprit::detail {

/// The cache of one graph, and what happens on a hit and on a miss.
template <graph G, class T>
class dispatcher {
 public:
  dispatcher(std::shared_ptr<supervisor<G, T>> shared, std::shared_ptr<const G> g)
      : guard_(std::move(shared)),
        options_(guard_->options),
        graph_(std::move(g)),
        whole_(indexed_graph<G>(*graph_)),
        index_(whole_.whole().index()),
        is_skipped_(options_.skip && options_.skip(*graph_)),
        needs_copies_(!options_.preserves_inputs &&
                      (options_.level != repro_level::off || options_.suppress_errors || options_.heal)) {
    const std::lock_guard lock(guard_->mutex);
    number_ = guard_->functions++;
  }

  [[nodiscard]] const guard_options<G, T>& options() const { return options_; }

  /// Null for a call that is left to the reference.
  cache_entry<T>* entry_for(arguments<const T> inputs, const void* object) {
    if (inputs.size() != index_.inputs().size()) check_input_count(index_, inputs.size());
    const input_key key(inputs, !options_.dynamic_shapes);
    cache_entry<T>* entry = cache_.find(key, inputs, object);
    return entry != nullptr || is_skipped_ || key.words().empty() ? entry : miss(key, inputs, object);
  }

  /// The reference is compiled once for each form of the inputs, and again if its own conditions fail.
  std::shared_ptr<const compiled<T>> reference_for(arguments<const T> inputs) {
    return references_.get(inputs, guard_->mutex, [&](compile_context<T>& context) {
      return guard_->compilers->compile(side::reference, whole_, inputs, context);
    });
  }

  std::vector<T> call(arguments<T> inputs, const void* object) {
    cache_entry<T>* entry = entry_for(inputs, object);
    if (entry == nullptr) return reference_for(inputs)->run(inputs);
    const auto& version = entry->current();
    if (version.is_reference) return reference_for(inputs)->run(inputs);
    if (!needs_copies_) return run(*entry, version.code, inputs, inputs);
    const cloned<T> copies(inputs);
    return run(*entry, version.code, inputs, copies.lend());
  }

  [[nodiscard]] std::size_t cache_size() const {
    const std::lock_guard lock(guard_->mutex);
    return cache_.entries().size();
  }

 private:
  /// Holds the guard's lock. A guarded graph that the compiler itself calls runs on the reference.
  struct busy {
    explicit busy(supervisor<G, T>& guard)
        : lock(guard.mutex), flag(guard.is_compiling), was_busy(std::exchange(flag, true)) {}
    busy(const busy&) = delete;
    busy& operator=(const busy&) = delete;
    ~busy() { flag = was_busy; }
    std::lock_guard<std::recursive_mutex> lock;
    bool& flag;
    bool was_busy;
  };

  compile_metrics begin_record(const void* object) {
    const auto own = std::ranges::count(cache_.entries(), object, &cache_entry<T>::object);
    return {.function = number_,
            .compile = records_++,
            .start = guard_->now(),
            .nodes = index_.node_count(),
            .ops = index_.ops().size(),
            .inputs = index_.inputs().size(),
            .cache_size = cache_.entries().size(),
            .object_cache_size = static_cast<std::size_t>(own)};
  }

  cache_entry<T>* miss(const input_key& key, arguments<const T> inputs, const void* object) {
    const busy compiling(*guard_);
    // Another thread may have compiled it meanwhile.
    if (cache_entry<T>* entry = cache_.find(key, inputs, object); entry != nullptr || compiling.was_busy) return entry;

    compile_metrics m = begin_record(object);
    for (const cache_entry<T>& other : cache_.entries()) {
      m.recompile_reasons.push_back(other.object == object ? other.why_not(key, inputs, index_)
                                                           : "it was compiled for another object");
      guard_->on_guard_failure(*graph_, m.recompile_reasons.back());
    }
    if (m.object_cache_size >= options_.recompile_limit || m.cache_size >= options_.accumulated_recompile_limit)
      return refuse_at_limit(m);

    compile_context<T> context;
    compiled<T> code = compile(inputs, context, m);
    if (m.result != "reference") guard_->on_compiled(*graph_, code);
    cache_entry<T>& entry = cache_.add(key, object, std::move(context), std::move(code), m.result == "reference");
    const std::vector<std::string> guards = entry.guards(index_);
    m.guards = guards.size();
    guard_->record(m);
    guard_->on_new_guards(*graph_, guards);
    return &entry;
  }

  cache_entry<T>* refuse_at_limit(compile_metrics& m) {
    const bool throws = options_.whole_graph || options_.fail_on_recompile_limit_hit;
    m.failure = "limit";
    m.result = throws ? "thrown" : "reference";
    m.failure_text =
        "graph " + std::to_string(number_) + " has reached its limit of " +
        counted(m.object_cache_size >= options_.recompile_limit ? m.object_cache_size : m.cache_size, "compile");
    std::vector<std::string> reasons = m.recompile_reasons;
    reasons.erase(std::unique(reasons.begin(), reasons.end()), reasons.end());
    for (const std::string& reason : std::span(reasons).last(std::min<std::size_t>(reasons.size(), 8)))
      m.failure_text += "; " + reason;
    if (std::exchange(has_hit_limit_, true)) {
      --records_;
    } else {
      guard_->record(m);
      if (!throws) options_.warn(m.failure_text + "; other calls run the reference");
    }
    if (throws) throw guard_error(m.failure_text);
    return nullptr;
  }

  compiled<T> compile(arguments<const T> inputs, compile_context<T>& context, compile_metrics& m) {
    failure_recorder<G, T> known(*guard_->compilers, whole_, inputs);
    if (options_.level == repro_level::always) m.bundle = known.save_in_advance("saved before compiling");
    m.backend_start = guard_->now();
    const auto end_attempt = [&] {
      m.backend_time = guard_->now() - m.backend_start;
      m.restart_reasons = context.restarts;
    };
    const auto decline = [&](const char* kind) {
      end_attempt();
      std::tie(m.failure, m.failure_text) = std::pair(kind, current_message());
      m.result = options_.whole_graph ? "thrown" : "reference";
      if (!options_.whole_graph) return *reference_for(inputs);
      guard_->record(m);
      throw;
    };
    try {
      compiled<T> code = guard_->compilers->compile(side::candidate, whole_, inputs, context);
      end_attempt();
      return code;
    } catch (const skip_graph&) {
      return decline("skipped");
    } catch (const unsupported&) {
      return decline("unsupported");
    } catch (...) {
      end_attempt();
      const guard_failure failure = current_guard_failure("compile");
      if (guard_->searches()) known.search(failure);
      save_once(known, failure, m);
      return guard_->recover(whole_, inputs, failure, known, m);
    }
  }

  /// A caller that tries again and again must not fill the disk. `m.bundle` may be one that was saved in advance, which
  /// stays until its successor is whole.
  void save_once(const failure_recorder<G, T>& known, const guard_failure& failure, compile_metrics& m,
                 const bundle_outputs<T>& outputs = {}) {
    if (options_.level == repro_level::off) return;
    std::string what = failure.kind == "accuracy" ? "" : failure.result.message;
    for (const auto& names : known.found ? known.found->names() : std::vector<std::vector<std::string>>())
      what += '\n' + names.front();
    std::filesystem::path& folder = saved_[what];
    if (std::error_code unknown; !std::filesystem::exists(folder, unknown)) folder = known.save(failure, outputs);
    if (folder.empty()) return;
    if (!m.bundle.empty() && m.bundle != folder) remove_folder(m.bundle);
    m.bundle = folder;
  }

  /// `kept` are the inputs as they were before the run.
  std::vector<T> run(cache_entry<T>& entry, const compiled<T>& code, arguments<T> inputs, arguments<T> kept) {
    if (options_.level >= repro_level::always) return run_watched(entry, code, inputs, kept);
    try {
      return code.run(inputs);
    } catch (...) {
      return after_throw(entry, code, inputs, kept, {});
    }
  }

  std::vector<T> run_watched(cache_entry<T>& entry, const compiled<T>& code, arguments<T> inputs, arguments<T> kept) {
    const busy checking(*guard_);
    const saved_state start(options_.state);
    const std::filesystem::path in_advance = options_.level == repro_level::always
                                                 ? failure_recorder<G, T>(*guard_->compilers, whole_, kept)
                                                       .save_in_advance("saved before a run that did not return")
                                                 : "";
    std::vector<T> actual;
    try {
      actual = code.run(inputs);
    } catch (...) {
      start.restore();
      return after_throw(entry, code, inputs, kept, in_advance);
    }
    if (!in_advance.empty()) remove_folder(in_advance);
    if (options_.level == repro_level::always || checking.was_busy) return actual;

    const saved_state end(options_.state);
    start.restore();
    if (!is_accurate(entry, code, kept, actual)) return run_again(entry, inputs, kept);
    end.restore();
    return actual;
  }

  /// To be called in a handler.
  std::vector<T> after_throw(cache_entry<T>& entry, const compiled<T>& failed, arguments<T> inputs, arguments<T> kept,
                             const std::filesystem::path& in_advance) {
    const guard_failure failure = current_guard_failure("run");
    const busy recovering(*guard_);
    if (&entry.current().code == &failed) {
      compile_metrics m = begin_record(entry.object);
      m.bundle = in_advance;
      failure_recorder<G, T> known(*guard_->compilers, whole_, kept);
      if (guard_->searches()) known.search(failure);
      save_once(known, failure, m);
      replace(entry, kept, failure, known, m);
    }
    return run_again(entry, inputs, kept);
  }

  /// After a run that went wrong. What the graph writes to must end up right in the caller's own memory.
  std::vector<T> run_again(const cache_entry<T>& entry, arguments<T> inputs, arguments<T> kept) {
    const std::vector<bool> is_written = overwritten_inputs(index_);
    std::vector<T*> lent;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const bool is_restored = is_written[i] && needs_copies_ && restore_in_place(inputs[i], kept[i]);
      if (is_written[i] && !is_restored)
        options_.warn("the input " + quote(index_.name(index_.inputs()[i])) + " keeps what the failed run wrote to it");
      lent.push_back(std::addressof(is_restored ? inputs[i] : kept[i]));
    }
    return entry.current().code.run(arguments<T>(lent));
  }

  /// If not, the entry has been replaced; or it throws.
  bool is_accurate(cache_entry<T>& entry, const compiled<T>& code, arguments<const T> inputs,
                   const std::vector<T>& actual) {
    const compiler_pair<G, T>& compilers = *guard_->compilers;
    std::shared_ptr<const compiled<T>> reference;
    std::vector<T> expected;
    try {
      reference = reference_for(inputs);
      expected = compilers.run_aside(*reference, inputs);
    } catch (...) {
      options_.warn("cannot check accuracy, because the reference fails: " + printable(current_message()));
      return true;
    }
    guard_failure failure{"accuracy", {}};
    failure.result.kind = status::mismatch;
    try {
      auto wrong = compilers.first_difference(expected, actual, "output");
      if (!wrong) wrong = compilers.wrong_gradient(code, *reference, inputs, expected);
      if (!wrong) return true;
      failure.result.message = *wrong;
    } catch (...) {
      failure = current_guard_failure("run");
    }
    compile_metrics m = begin_record(entry.object);
    failure_recorder<G, T> known(compilers, whole_, inputs);
    known.search(failure);
    // The compiler only draws its random numbers in another order.
    if (known.is_random && known.found && known.found->verdict == verdict::clean && is_repeatable(inputs, actual))
      return true;
    save_once(known, failure, m, {&expected, &actual});
    replace(entry, inputs, failure, known, m);
    return false;
  }

  /// Whether a fresh compile gives the same. If not, the entry's code is stale, which no search can see.
  bool is_repeatable(arguments<const T> inputs, const std::vector<T>& actual) const try {
    const compiler_pair<G, T>& compilers = *guard_->compilers;
    return !compilers.first_difference(compilers.run_aside(compilers.compile(side::candidate, whole_, inputs), inputs),
                                       actual, "output");
  } catch (const std::exception&) {
    return false;
  }

  void replace(cache_entry<T>& entry, arguments<const T> inputs, const guard_failure& failure,
               const failure_recorder<G, T>& known, compile_metrics& m) {
    compiled<T> code = guard_->recover(whole_, inputs, failure, known, m);
    if (m.result == "healed") guard_->on_compiled(*graph_, code);
    entry.replace(std::move(code), m.result == "reference");
    guard_->record(m);
  }

  std::shared_ptr<supervisor<G, T>> guard_;
  const guard_options<G, T>& options_;
  std::shared_ptr<const G> graph_;
  region<G> whole_;
  const graph_index& index_;
  bool is_skipped_, needs_copies_;
  guarded_cache<T> cache_;
  recent_compiles<T> references_;
  std::size_t number_ = 0, records_ = 0;
  bool has_hit_limit_ = false;
  std::map<std::string, std::filesystem::path> saved_;
};

}  // namespace culprit::detail
