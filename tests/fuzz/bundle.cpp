#include <culprit/isolate/detail/temporary_folder.hpp>
#include <culprit/repro/label.hpp>
#include <culprit/store/detail/document.hpp>
#include <culprit/store/store.hpp>

namespace {

/// Reads the ends of each axis, where a view that is out of bounds shows.
struct touched {};

}  // namespace

template <>
struct culprit::tensor_traits<touched> {
  static tensor_view view(const touched&) { return {}; }
  static touched make(const tensor_view& v, const std::shared_ptr<void>&) {
    const auto bytes = detail::byte_range(v);
    static volatile std::byte sink;
    if (!bytes.empty()) sink = bytes.front() ^ bytes.back() ^ sink;
    return {};
  }
};

/// The input stands for both kinds of JSON file in a bundle. It is sealed afresh, or next to nothing
/// would get past the checksum.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace detail = culprit::detail;
  static const detail::temporary_folder folder;
  static const std::error_code copied = [] {
    std::error_code problem;
    std::filesystem::copy(CULPRIT_FIXTURES "/bundle-v1", folder.path(), std::filesystem::copy_options::recursive,
                          problem);
    return problem;
  }();
  if (copied) std::abort();
  const auto tolerating_refusal = [](const auto& read) {
    try {
      read();
      return true;
    } catch (const culprit::bad_input&) {
      return false;
    }
  };
  std::string text(reinterpret_cast<const char*>(data), size);
  const bool is_json = tolerating_refusal([&] {
    detail::document content = detail::parse_document(text);
    content.erase("checksum");
    text = detail::sealed(content);
  });
  if (!is_json) return 0;
  detail::write_in_place(folder.path() / "bundle.json", text);
  detail::write_in_place(folder.path() / "values/inputs.json", text);
  const culprit::store values(folder.path() / "values");
  tolerating_refusal([&] { culprit::bundle_label::load(folder.path(), ""); });
  tolerating_refusal([&] { return values.load<touched>("inputs"); });
  tolerating_refusal(
      [&] { return values.load<std::variant<std::string, std::optional<touched>, std::map<int, touched>>>("inputs"); });
  return 0;
}
