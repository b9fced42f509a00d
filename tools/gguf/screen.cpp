#include "screen.hpp"

#include <culprit/judge/trial.hpp>

namespace gguf_tool {
namespace {

bool is_sort(node t) { return t->op == GGML_OP_ARGSORT || t->op == GGML_OP_TOP_K; }

/// Where two experts' scores nearly tie, the least rounding picks the other, and changes all that follows. So both
/// sides choose from the CPU's result of the nearest product before a sort.
std::unordered_set<node> routers_in(const std::vector<node>& ops) {
  std::unordered_set<node> routers, feeds_sort;
  for (std::size_t i = ops.size(); i-- > 0;) {
    const node t = ops[i];
    if (!is_sort(t) && !feeds_sort.contains(t)) continue;
    is_product(t) ? void(routers.insert(t)) : feeds_sort.insert(std::begin(t->src), std::end(t->src));
  }
  return routers;
}

/// Equal scores may come in any order.
bool sorts_alike(node t, const value& scores, const value& expected, const value& actual) {
  if (t->op != GGML_OP_ARGSORT || t->src[0]->type != GGML_TYPE_F32 || !ggml_is_contiguous(t->src[0]) ||
      actual.bytes().size() != expected.bytes().size())
    return false;
  const auto width = static_cast<std::size_t>(t->ne[0]);
  const auto* one = reinterpret_cast<const std::uint32_t*>(expected.bytes().data());
  const auto* other = reinterpret_cast<const std::uint32_t*>(actual.bytes().data());
  for (std::size_t start = 0; start < floats_of(scores).size(); start += width) {
    const std::span row = floats_of(scores).subspan(start, width);
    const std::span<const std::uint32_t> first(one + start, width), second(other + start, width);
    const auto score = [&](std::uint32_t index) { return row[index]; };
    if (!std::ranges::is_permutation(first, second) || !std::ranges::equal(first, second, {}, score, score))
      return false;
  }
  return true;
}

class screener {
 public:
  screener(const device_launcher& devices, const request& asked, const saved_graph& saved,
           const std::filesystem::path& folder, effort& spent)
      : threshold_(asked.threshold),
        saved_(saved),
        spent_(spent),
        alone_(devices.start(asked, saved, run_style::alone)),
        fused_(devices.start(asked, saved, run_style::whole)),
        routers_(routers_in(saved.ops)),
        now_(saved),
        writer_(folder, [&](node leaf) { return saved.leaves.at(const_cast<ggml_tensor*>(leaf)); }) {}

  screening run() && {
    for (std::size_t begin = 0, end = 0; begin < saved_.ops.size(); begin = end) {
      for (end = begin + 1; end < saved_.ops.size() && can_fuse(begin) && can_fuse(end);) ++end;
      check_stretch(begin, end);
    }
    writer_.finish();
    for (std::size_t i = 0; i < saved_.ops.size(); ++i) {
      if (now_.is_needed_from(saved_.ops[i], SIZE_MAX)) out_.results.emplace(i, now_.read(saved_.ops[i]));
    }
    return std::move(out_);
  }

 private:
  /// One op of the current stretch.
  struct visit {
    walk before;
    std::optional<value> result{};  // none for a view
    double limit = 0;
    bool is_suspect = false;
  };

  [[nodiscard]] bool can_fuse(std::size_t position) const {
    const node t = saved_.ops[position];
    return !is_product(t) && !is_sort(t) && !saved_.placements.at(t).is_elsewhere;
  }

  bool fails(const culprit::outcome& result) {
    spent_.check_time();
    if (!result.failed()) return false;
    spent_.log("  " + to_string(result, saved_.indexed().index()));
    if (out_.first_failure.passed()) out_.first_failure = result;
    return true;
  }

  void check_alone(node t, const value& expected, visit& own) {
    if (ggml_is_empty(t) || out_.needs_guards) return;
    if (saved_.placements.at(t).is_elsewhere) return void(++out_.elsewhere[ggml_op_desc(t)]);
    own.limit = own_limit(t, now_, threshold_);
    const auto judge = [&](const value&, const value& actual) {
      culprit::comparison figures = within_own(own.limit, threshold_, expected, actual);
      if (figures.passed || (is_sort(t) && sorts_alike(t, now_.read(t->src[0]), expected, actual)))
        return culprit::comparison();
      own.limit += rounding_allowance(t, now_, expected);
      figures = within_own(own.limit, threshold_, expected, actual);
      return figures;
    };
    const walk::cut single = now_.cut_out({t}, {t});
    const culprit::outcome result =
        culprit::try_region(single.part, culprit::lend(single.inputs), std::vector{expected}, alone_, judge).result;
    if (result.kind == culprit::status::invalid) {
      ++out_.elsewhere[ggml_op_desc(t)];
      out_.refused.insert(t->op);
      return;
    }
    ++out_.checked;
    own.is_suspect = fails(result);
    // The search goes on from here, since each further crash or hang would cost a worker.
    out_.needs_guards = own.is_suspect && result.kind != culprit::status::mismatch;
  }

  /// Makes them all suspects if they fail together.
  void check_together(std::size_t begin, std::span<visit> visits) {
    std::vector<node> ops, exposed;
    double limit = 0;
    for (std::size_t i = 0; i < visits.size(); ++i) {
      const node t = saved_.ops[begin + i];
      if (visits[i].result || std::ranges::count(ops, t->src[0]) > 0) ops.push_back(t);
      if (visits[i].result && now_.is_needed_from(t, begin + visits.size())) exposed.push_back(t);
      limit += visits[i].limit;
    }
    const walk::cut all = visits.front().before.cut_out(ops, exposed);
    const auto judge = [&](const value& expected, const value& actual) {
      return within_own(limit, threshold_, expected, actual);
    };
    if (!fails(culprit::try_region(all.part, culprit::lend(all.inputs), cpu().run(all.part, culprit::lend(all.inputs)),
                                   fused_, judge)
                   .result))
      return;
    for (visit& each : visits) std::tie(each.is_suspect, each.limit) = std::pair(each.result.has_value(), limit);
    is_group_ = true;
  }

  void check_stretch(std::size_t begin, std::size_t end) {
    std::vector<visit> visits;
    for (std::size_t i = begin; i < end; ++i) {
      visit& own = visits.emplace_back(now_);
      if (culprit::ggml::is_view(saved_.ops[i])) continue;
      const value result = now_.compute(saved_.ops[i]);
      check_alone(saved_.ops[i], own.result.emplace(result), own);
      now_.keep(i, result);
    }
    is_group_ = false;
    if (std::ranges::count_if(visits, [](const visit& each) { return each.limit > 0; }) > 1 &&
        std::ranges::none_of(visits, &visit::is_suspect))
      check_together(begin, visits);
    for (std::size_t i = begin; i < end; ++i) write(begin, i, visits);
  }

  /// A write to a leaf, such as the cache, must stay where later ops read it.
  static bool lies_in_leaf(node t) { return owner_of(t)->data != nullptr; }

  void write(std::size_t begin, std::size_t position, const std::vector<visit>& visits) {
    const node t = saved_.ops[position];
    const visit& own = visits[position - begin];
    const auto earlier = std::span(saved_.ops).subspan(begin, is_group_ ? position - begin : 0);
    const auto is_inside = [&](node operand) { return std::ranges::count(earlier, owner_of(operand)) > 0; };
    for (const node operand : culprit::graph_traits<ggml_cgraph>::inputs(saved_.graph(), t)) {
      if (own.is_suspect && operand->data == nullptr && !is_inside(operand) &&
          !(operand == culprit::ggml::memory_source(t) && lies_in_leaf(t)))
        writer_.pin(operand, own.before.read(operand).bytes());
    }
    const bool leaves = own.is_suspect && (!is_group_ || now_.is_needed_from(t, begin + visits.size()));
    const bool is_pinned = leaves || routers_.contains(t);
    writer_.add_op(t, is_pinned || (t->flags & GGML_TENSOR_FLAG_OUTPUT) != 0, saved_.placements.at(t));
    if (own.is_suspect) out_.limits[position] = own.limit;
    if (!is_pinned || !own.result || lies_in_leaf(t)) return;
    writer_.pin(t, own.result->bytes());
    if (routers_.contains(t)) out_.results.emplace(position, *own.result);
  }

  double threshold_;
  const saved_graph& saved_;
  effort& spent_;
  backend alone_, fused_;
  std::unordered_set<node> routers_;
  walk now_;
  graph_writer writer_;
  screening out_;
  bool is_group_ = false;  // the current stretch fails only as a whole
};

}  // namespace

screening screen(const device_launcher& devices, const request& asked, const saved_graph& saved,
                 const std::filesystem::path& folder, effort& spent) {
  spent.count_probe(saved.ops.size());
  screening out = screener(devices, asked, saved, folder, spent).run();
  out.isolated = std::make_unique<const saved_graph>(folder);
  return out;
}

}  // namespace gguf_tool
