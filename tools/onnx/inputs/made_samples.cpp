#include "inputs/made_samples.hpp"

#include <charconv>
#include <culprit/adapt/onnx/random_inputs.hpp>
#include <culprit/store/printed.hpp>

#include "common/shell.hpp"

namespace tool {
namespace {

using culprit::onnx::input_style;
using shape_map = std::map<std::string, culprit::dims>;

/// "ids=1x128", "ids=1,128", or "scale=" for rank 0.
std::pair<std::string, culprit::dims> parse_shape(const std::string& text) {
  const auto refuse = [&] { return culprit::bad_input("--shape '" + text + "' is malformed; expected NAME=1x128"); };
  const std::size_t equals = text.rfind('=');
  if (equals == std::string::npos) throw refuse();
  culprit::dims shape;
  const char* end = text.data() + text.size();
  for (const char* at = text.data() + equals + 1; at != end;) {
    if (!shape.empty() && std::string_view("xX,").find(*at++) == std::string_view::npos) throw refuse();
    std::int64_t extent = 0;
    const auto [next, problem] = std::from_chars(at, end, extent);
    if (problem != std::errc() || extent < 0) throw refuse();
    shape.push_back(extent);
    at = next;
  }
  return {text.substr(0, equals), shape};
}

std::vector<value> inputs_from_signature(const model& m, const std::string& signature, const shape_map& shapes,
                                         std::uint64_t seed) {
  culprit::symbols extents;
  for (const auto& [symbol, shape] : shapes) {
    if (shape.size() != 1)
      throw culprit::bad_input("with --signature, --shape sets a symbol; expected " + symbol + "=N");
    extents.known[symbol] = shape[0];
  }
  const std::vector<culprit::buffer> made = culprit::make_inputs(signature, extents, seed);
  if (made.size() != m.inputs().size())
    throw culprit::bad_input("the signature has " + std::to_string(made.size()) + " inputs; expected " +
                             std::to_string(m.inputs().size()));
  return {made.begin(), made.end()};
}

/// A converter may have been told to fix sizes that the first model leaves open.
model with_sizes_of(const model& m, const model& second) {
  ::onnx::ModelProto proto = m.proto();
  for (auto& input : *proto.mutable_graph()->mutable_input()) {
    if (!second.lists_as_input(input.name()) || !input.type().tensor_type().has_shape()) continue;
    const auto& theirs = second.declaration(input.name())->type().tensor_type().shape().dim();
    auto& own = *input.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
    for (int axis = 0; own.size() == theirs.size() && axis < own.size(); ++axis) {
      if (theirs[axis].dim_value() > 0 && own[axis].dim_value() <= 0) own[axis] = theirs[axis];
    }
  }
  return model(std::move(proto), m.data_folder());
}

/// The flags that would set the sizes that were guessed.
std::string shape_flags(const model& m, const std::vector<value>& inputs) {
  std::string out;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (!culprit::onnx::has_symbolic_size(*m.inputs()[i])) continue;
    std::string shape;
    for (const std::int64_t extent : std::get<culprit::buffer>(inputs[i]).shape())
      shape += (shape.empty() ? "" : "x") + std::to_string(extent);
    out += " --shape " + shell_word(m.inputs()[i]->name() + '=' + shape);
  }
  return out;
}

class sample_maker {
 public:
  sample_maker(const model& m, const model& declared, const shape_map& shapes, const backend& reference)
      : model_(m), declared_(declared), shapes_(shapes), reference_(reference) {}

  void make(sample_set& out, const find_request& request) {
    seed_ = request.seed;
    const input_style plain = with_telling_floats(first_that_runs());
    add(out, plain);
    if (model_.inputs().empty() || !request.has_time()) return;
    ++seed_;
    const input_style rich = enriched(plain, out.warnings);
    add(out, with_telling_floats(rich));
    // One flag may choose a branch within another's.
    for (const std::uint64_t flags : {0x5555'5555'5555'5555U, 0xaaaa'aaaa'aaaa'aaaaU}) {
      input_style mixed = rich, none = rich;
      mixed.flags = flags;
      none.flags = 0;
      if (!makes_the_same(mixed, rich) && !makes_the_same(mixed, none) && try_out(mixed).runs()) add(out, mixed);
    }
  }

 private:
  struct trial {
    std::vector<value> inputs;
    std::string refusal{};
    std::size_t blank = 0, with_nan = 0;  // outputs

    [[nodiscard]] bool runs() const { return refusal.empty(); }
  };

  [[nodiscard]] culprit::onnx::input_set inputs_in(const input_style& style) const {
    return culprit::onnx::random_inputs(declared_, shapes_, seed_, style);
  }

  [[nodiscard]] bool makes_the_same(const input_style& x, const input_style& y) const {
    return culprit::compare(inputs_in(x).values, inputs_in(y).values, culprit::rules::exact{}).passed;
  }

  void add(sample_set& out, const input_style& style) const {
    out.add("made-up sample " + std::to_string(out.size() + 1), inputs_in(style));
  }

  const trial& try_out(const input_style& style) {
    trial next{inputs_in(style).values};
    for (const trial& earlier : trials_) {
      if (culprit::compare(earlier.inputs, next.inputs, culprit::rules::exact{}).passed) return earlier;
    }
    try {
      for (const value& output : culprit::run(model_, next.inputs, reference_)) {
        const auto* dense = std::get_if<culprit::buffer>(&output);
        if (dense == nullptr) continue;
        const culprit::comparison own = culprit::compare(*dense, *dense);
        next.blank += own.finite_pairs == 0 ? 1 : 0;
        next.with_nan += own.expected.nans > 0 ? 1 : 0;
      }
    } catch (const culprit::harness_error&) {
      throw;
    } catch (const culprit::error& refusal) {
      next.refusal = culprit::printable(refusal.what());
    }
    return trials_.emplace_back(std::move(next));
  }

  /// A model of sound needs more than a few samples, a recurrent one a single step, and one of text lines a low image.
  static std::vector<input_style> with_other_sizes(const input_style& style) {
    std::vector<input_style> out{style};
    for (const std::int64_t length : {1, 256, 512}) out.emplace_back(style).sequence = length;
    for (const std::int64_t side : {64, 32}) out.emplace_back(style).side = side;
    for (input_style other : std::vector(out)) {
      other.unnamed_are_batch = !other.unnamed_are_batch;
      out.push_back(other);
    }
    return out;
  }

  input_style first_that_runs() {
    for (const input_style& style : with_other_sizes({})) {
      if (try_out(style).runs()) return style;
    }
    const std::string flags = shape_flags(model_, trials_.front().inputs);
    throw culprit::reference_error(
        "the reference fails on the whole graph, so nothing can be blamed: " + trials_.front().refusal +
        (flags.empty() ? "" : "; sizes were guessed, so give others in place of" + flags));
  }

  input_style with_telling_floats(input_style best) {
    const auto badness = [&](const input_style& style) {
      const trial& seen = try_out(style);
      return std::tuple(!seen.runs(), seen.blank, seen.with_nan);
    };
    for (const auto& range : {std::pair(0.05, 0.95), {1.0, 2.0}, {0.0, 255.0}, {-0.01, 0.01}}) {
      if (badness(best) == std::tuple(false, 0U, 0U)) break;
      input_style other = best;
      other.range = range;
      if (badness(other) < badness(best)) best = other;
    }
    return best;
  }

  /// All features at once, or else as many as the reference takes.
  input_style enriched(input_style style, std::vector<std::string>& warnings) {
    struct feature {
      const char* name;  // null for one that need not be mentioned
      void (*apply)(input_style&);
    };
    constexpr std::array<feature, 7> features{{
        {nullptr, [](input_style& s) { s.past = 5, s.flags = ~0ULL; }},
        {"a cache that holds something", [](input_style& s) { s.past = 5; }},
        {"the other value of each flag", [](input_style& s) { s.flags = ~0ULL; }},
        {nullptr, [](input_style& s) { s.batch = 2, s.is_padded = true; }},
        {"a batch of 2", [](input_style& s) { s.batch = 2; }},
        {"a mask with zeros", [](input_style& s) { s.is_padded = true; }},
        {nullptr, [](input_style& s) { s.sequence -= s.sequence / 4; }},
    }};
    input_style all = style;
    for (const feature& one : features) one.apply(all);
    if (try_out(all).runs()) return all;
    for (const feature& one : features) {
      input_style wanted = style;
      one.apply(wanted);
      std::vector<input_style> tries = with_other_sizes(wanted);
      if (&one == &features.back()) tries.resize(1);
      const auto found = std::ranges::find_if(tries, [&](const input_style& next) { return try_out(next).runs(); });
      if (found != tries.end()) {
        style = *found;
      } else if (one.name != nullptr) {
        warnings.push_back(std::string("no made-up input has ") + one.name +
                           ", since the reference refuses it: " + try_out(wanted).refusal.substr(0, 200));
      }
    }
    return style;
  }

  const model &model_, &declared_;
  const shape_map& shapes_;
  const backend& reference_;
  std::uint64_t seed_ = 0;
  std::deque<trial> trials_;
};

}  // namespace

sample_set made_samples(const model& m, const model* second, const find_request& request, const backend& reference) {
  shape_map shapes;
  for (const std::string& text : request.shapes) shapes.insert(parse_shape(text));
  sample_set out;
  if (request.signature) {
    for (const std::uint64_t number : {0U, 1U})
      out.add("made-up sample " + std::to_string(number + 1),
              {inputs_from_signature(m, *request.signature, shapes, request.seed + number), {}});
  } else {
    sample_maker(m, second != nullptr && shapes.empty() ? with_sizes_of(m, *second) : m, shapes, reference)
        .make(out, request);
  }
  return out;
}

}  // namespace tool
