#include "conversion.hpp"

#include <random>

namespace gguf_tool {
namespace {

std::vector<float> decoded(ggml_type type, const void* data, std::int64_t count) {
  std::vector<float> out(static_cast<std::size_t>(count));
  if (type == GGML_TYPE_F32) {
    std::memcpy(out.data(), data, out.size() * sizeof(float));
  } else {
    ggml_get_type_traits(type)->to_float(data, out.data(), count);
  }
  return out;
}

culprit::comparison nmse_within(double most, const std::vector<float>& expected, const std::vector<float>& actual) {
  return culprit::compare(expected, actual, culprit::rules::nmse{most, true});
}

/// The NMSE of storing these rows in that type.
double loss_in(ggml_type type, const std::vector<float>& rows, std::int64_t width) {
  const std::int64_t height = std::ssize(rows) / width;
  std::vector<std::uint8_t> stored(ggml_row_size(type, width) * static_cast<std::size_t>(height));
  const std::vector<float> importance(static_cast<std::size_t>(width), 1);
  ggml_quantize_chunk(type, rows.data(), stored.data(), 0, height, width,
                      ggml_quantize_requires_imatrix(type) ? importance.data() : nullptr);
  return nmse_within(0, rows, decoded(type, stored.data(), std::ssize(rows))).nmse;
}

/// Of normal numbers. Rows that came out of that type would lose nothing in it again.
double usual_loss(ggml_type type) {
  static std::map<ggml_type, double> known;
  if (known.contains(type)) return known[type];
  std::seed_seq seed{1};
  std::mt19937 dice(seed);
  std::vector<float> rows(1 << 14);
  std::ranges::generate(rows, [&] { return std::normal_distribution<float>()(dice); });
  return known[type] = loss_in(type, rows, 1 << 10);
}

}  // namespace

culprit::comparison compare_forms(node trusted, node tried) {
  const auto holds_reals = [](node t) {
    return t->type == GGML_TYPE_F32 || ggml_get_type_traits(t->type)->to_float != nullptr;
  };
  if (!ggml_are_same_shape(trusted, tried) || !holds_reals(trusted) || !holds_reals(tried)) {
    const auto whole = [](node t) { return value(t, {static_cast<const std::uint8_t*>(t->data), ggml_nbytes(t)}); };
    return culprit::compare(whole(trusted), whole(tried), culprit::rules::exact{});
  }
  // So few rows that one wrong expert or head shows, and so many that an outlier does not.
  constexpr std::int64_t band = 32;
  // An importance matrix gives up some weights for others. No conversion loses as much as there is.
  const auto limit_for = [](double loss) { return std::clamp(9 * loss, 1e-10, 1.0); };
  const double usual = usual_loss(trusted->type) + usual_loss(tried->type);
  for (std::int64_t row = 0, width = trusted->ne[0]; row < ggml_nrows(trusted); row += band) {
    const std::int64_t height = std::min(band, ggml_nrows(trusted) - row);
    const auto rows_of = [&](node t) {
      return decoded(t->type, static_cast<const char*>(t->data) + static_cast<std::size_t>(row) * t->nb[1],
                     height * width);
    };
    const std::vector<float> expected = rows_of(trusted), actual = rows_of(tried);
    culprit::comparison figures = nmse_within(limit_for(usual), expected, actual);
    if (figures.passed) continue;
    // Outliers and tiny numbers lose more than normal ones. ggml's quantizers take only finite ones.
    if (figures.nonfinite_mismatches == 0 && figures.finite_pairs == figures.elements)
      figures =
          nmse_within(limit_for(usual + loss_in(tried->type, expected, width) + loss_in(trusted->type, actual, width)),
                      expected, actual);
    figures.path = "rows " + std::to_string(row) + " to " + std::to_string(row + height - 1);
    if (!figures.passed) return figures;
  }
  return {};
}

}  // namespace gguf_tool
