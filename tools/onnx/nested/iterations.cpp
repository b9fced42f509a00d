#include "nested/iterations.hpp"

#include <culprit/backend/run.hpp>

namespace tool {
namespace {

using culprit::buffer;

constexpr std::size_t most_visits = 1024, most_visit_bytes = 1U << 30U;
constexpr std::int64_t most_iterations = 20'000;

template <class T>
buffer scalar_of(T number) {
  return buffer(culprit::view_of(&number, {}));
}

/// One of a list, or the attribute's only number.
std::int64_t setting_of(const ::onnx::NodeProto& node, const char* name, std::size_t position = 0) {
  const auto found = std::ranges::find(node.attribute(), name, [](const auto& attribute) { return attribute.name(); });
  return found == node.attribute().end() ? 0 : found->has_i() ? found->i() : found->ints(static_cast<int>(position));
}

/// What a Scan takes from one of its sequences, step by step.
class scanned {
 public:
  scanned(const ::onnx::NodeProto& scan, std::size_t number, const value& sequence)
      : all_(std::get<buffer>(sequence)), is_reversed_(setting_of(scan, "scan_input_directions", number) != 0) {
    const std::int64_t axis = setting_of(scan, "scan_input_axes", number);
    axis_ = static_cast<std::size_t>(axis < 0 ? axis + std::ssize(all_.shape()) : axis);
  }

  [[nodiscard]] std::int64_t length() const { return all_.shape()[axis_]; }

  [[nodiscard]] buffer at(std::int64_t step) const {
    const culprit::dims strides = culprit::row_major_strides(all_.shape());
    const std::int64_t offset = (is_reversed_ ? length() - 1 - step : step) * strides[axis_];
    culprit::tensor_view slice{
        all_.data() + static_cast<std::size_t>(offset) * size_of(all_.type()), all_.type(), {}, {}};
    for (std::size_t axis = 0; axis < strides.size(); ++axis) {
      if (axis == axis_) continue;
      slice.shape.push_back(all_.shape()[axis]);
      slice.strides.push_back(strides[axis]);
    }
    return buffer(slice);
  }

 private:
  buffer all_;
  bool is_reversed_;
  std::size_t axis_ = 0;
};

}  // namespace

void visit_log::add(std::string name, std::vector<value> inputs, std::size_t own) {
  const auto is_between = [&](const visit& each) { return each.number % stride_ != 0; };
  std::size_t bytes = 0;
  for (const value& input : std::span(inputs).first(own)) {
    if (const auto* dense = std::get_if<buffer>(&input)) bytes += dense->size_bytes();
  }
  std::size_t total = bytes;
  for (const visit& each : kept_) total += each.bytes;
  if (kept_.size() > most_visits || (total > most_visit_bytes && kept_.size() > 2)) stride_ *= 2;
  std::erase_if(kept_, is_between);
  kept_.push_back({std::move(name), std::move(inputs), count_++, bytes});
}

sample_set visit_log::samples() const {
  sample_set out;
  for (const visit& each : kept_) out.add(each.name, {each.inputs, {}});
  return out;
}

bool is_true(const value& flag) { return *std::get<buffer>(flag).data() != std::byte{0}; }

void iterate(const ::onnx::NodeProto& holder, std::vector<value> operands, const model& body,
             const std::vector<value>& outer, const backend& reference, const find_request& request,
             const std::string& sample, visit_log& log) {
  const bool is_loop = holder.op_type() == "Loop";
  std::int64_t length = most_iterations;
  std::vector<scanned> sequences;
  // A Loop carries its condition as it does its state.
  const bool has_condition = is_loop && std::holds_alternative<buffer>(operands.at(1));
  if (is_loop) {
    if (const auto* count = std::get_if<buffer>(&operands.front()))
      length = std::min(length, count->as<std::int64_t>().front());
    operands.erase(operands.begin());
    if (!has_condition) operands.front() = scalar_of(true);
  } else {
    const std::size_t states = operands.size() - static_cast<std::size_t>(setting_of(holder, "num_scan_inputs"));
    for (std::size_t i = states; i < operands.size(); ++i) sequences.emplace_back(holder, i - states, operands[i]);
    length = std::min(length, sequences.at(0).length());
    operands.resize(states);
  }
  for (std::int64_t step = 0; step < length && !(has_condition && !is_true(operands.front())); ++step) {
    std::vector<value> inputs = operands;
    if (is_loop) inputs.emplace(inputs.begin(), scalar_of(step));
    for (const scanned& sequence : sequences) inputs.emplace_back(sequence.at(step));
    const std::size_t own = inputs.size();
    inputs.insert(inputs.end(), outer.begin(), outer.end());
    log.add(sample + ", iteration " + std::to_string(step), inputs, own);
    if (!request.has_time()) return;
    if (!operands.empty())
      std::ranges::copy_n(culprit::run(body, inputs, reference).begin(), std::ssize(operands), operands.begin());
  }
}

}  // namespace tool
