// bench-compare [--dtype NAME] [--bytes N] [--threads N] [--widest portable|avx2|avx512]:
// the speed of compare, and of Eigen's allclose, as a share of the speed of a loop that only reads both tensors on as
// many threads.
#include <Eigen/Core>
#include <cstdio>
#include <culprit/adapt/eigen.hpp>
#include <culprit/compare/compare.hpp>
#include <culprit/compare/detail/cpu/block.hpp>
#include <culprit/tensor/convert.hpp>
#include <map>
#include <thread>

#include "timing.hpp"
#include "values.hpp"

namespace {

using bench::filled;
using bench::likeness;
using culprit::buffer;
using culprit::dtype;

#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
void read_both(const std::byte* a, const std::byte* b, std::size_t bytes) {
  using half_line = std::uint64_t __attribute__((vector_size(32)));
  half_line sum{};
  for (std::size_t at = 0; at + 64 <= bytes; at += 64) {
    for (const std::byte* line : {a + at, b + at}) {
      culprit::detail::prefetch_past(line);
      half_line low, high;
      std::memcpy(&low, line, 32);
      std::memcpy(&high, line + 32, 32);
      sum ^= low ^ high;
    }
  }
  bench::keep(sum[0] ^ sum[1] ^ sum[2] ^ sum[3]);
}

void read_on_threads(const buffer& a, const buffer& b, unsigned threads) {
  const std::size_t share = a.size_bytes() / threads;
  std::vector<std::jthread> helpers;
  for (unsigned i = 1; i < threads; ++i)
    helpers.emplace_back(read_both, a.data() + i * share, b.data() + i * share, share);
  read_both(a.data(), b.data(), share);
}

template <class T>
void eigen_allclose(const buffer& expected, const buffer& actual) {
  using array = Eigen::Map<const Eigen::Array<T, Eigen::Dynamic, 1>>;
  const array e(expected.as<T>().data(), static_cast<Eigen::Index>(expected.size()));
  const array a(actual.as<T>().data(), e.size());
  bench::keep(((a - e).abs() <= T(1e-2F) + T(1e-2F) * e.abs()).all());
}

void measure(dtype type, std::size_t bytes, unsigned most_threads, culprit::instruction_set widest) {
  const buffer expected = filled(type, bytes, likeness::same), close = filled(type, bytes, likeness::close);
  // The kernel starts threads from 2^21 elements on.
  const auto threads = static_cast<unsigned>(std::clamp<std::size_t>(expected.size() >> 20U, 1, most_threads));
  const int calls = static_cast<int>(std::max<std::size_t>(1, (std::size_t{4} << 20U) / bytes));
  const auto read = [&] { read_on_threads(expected, close, threads); };
  const auto share = [&](const auto& work, int rounds = 15) {
    return 100 * bench::speed_against(read, work, rounds, calls);
  };
  const auto share_of = [&](const auto& e, const auto& a) {
    const culprit::cpu_kernel kernel{threads, widest};
    return share([&] { bench::keep(culprit::compare(e, a, culprit::rules::allclose{}, kernel)); });
  };

  read();
  std::printf("%-12s %11zu %7u %9.1f", to_string(type).data(), bytes, threads,
              2e-9 * static_cast<double>(bytes) / bench::seconds(read, calls));
  std::printf(" %5.0f%%", share_of(expected, filled(type, bytes, likeness::same)));
  std::printf(" %5.0f%%", share_of(expected, close));
  std::printf(" %8.0f%%", share_of(expected, filled(type, bytes, likeness::different)));
  if (culprit::is_floating(type)) {
    std::printf(" %4.0f%%", share_of(expected, filled(type, bytes, likeness::nan)));
  } else {
    std::printf(" %5s", "-");
  }
  for (const auto& layout : {bench::layout::transposed(expected.size()), bench::layout::nhwc(expected.size())}) {
    const buffer stored = layout.stored(close);
    const double covered = static_cast<double>(stored.size()) / static_cast<double>(expected.size());
    if (covered == 0) {
      std::printf(" %10s", "-");
      continue;
    }
    std::printf(" %9.0f%%",
                covered * share_of(culprit::tensor_view{expected.data(), type, layout.shape},
                                   culprit::tensor_view{stored.data(), type, layout.shape, layout.strides}));
  }

  const std::map<dtype, void (*)(const buffer&, const buffer&)> peers{
      {dtype::float64, eigen_allclose<double>},
      {dtype::float32, eigen_allclose<float>},
      {dtype::float16, eigen_allclose<Eigen::half>},
      {dtype::bfloat16, eigen_allclose<Eigen::bfloat16>}};
  if (peers.contains(type)) std::printf(" %4.0f%%", share([&] { peers.at(type)(expected, close); }, 3));
  std::printf("\n");
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) try {
  std::map<std::string, std::string> flags;
  for (int i = 1; i < argc; i += 2) {
    const std::string flag = argv[i];
    if (i + 1 == argc || (flag != "--dtype" && flag != "--bytes" && flag != "--threads" && flag != "--widest")) {
      throw culprit::bad_input(
          "usage: bench-compare [--dtype NAME] [--bytes N] [--threads N] [--widest portable|avx2|avx512]");
    }
    flags[flag] = argv[i + 1];
  }
  std::vector<std::size_t> sizes{1U << 10U, 1U << 15U, 1U << 20U, 1U << 25U, 1U << 28U, 1U << 30U};
  if (flags.contains("--bytes")) sizes = {std::max<std::size_t>(64, std::stoull(flags["--bytes"]) / 64 * 64)};
  const unsigned threads = flags.contains("--threads") ? static_cast<unsigned>(std::stoul(flags["--threads"]))
                                                       : std::thread::hardware_concurrency();

  const std::map<std::string, culprit::instruction_set> sets{{"portable", culprit::instruction_set::portable},
                                                             {"avx2", culprit::instruction_set::avx2},
                                                             {"avx512", culprit::instruction_set::avx512}};
  const auto widest = sets.find(flags.try_emplace("--widest", "avx512").first->second);
  if (widest == sets.end()) throw culprit::bad_input("there is no instruction set " + flags["--widest"]);

  std::printf("dtype              bytes threads read GB/s  equal  close different   NaN transposed       NHWC Eigen\n");
  bool any = false;
  for (auto code = static_cast<int>(dtype::complex128); code >= 0; --code) {
    const auto type = static_cast<dtype>(code);
    if (flags.contains("--dtype") && flags["--dtype"] != to_string(type)) continue;
    any = true;
    for (const std::size_t bytes : sizes) measure(type, bytes, std::max(threads, 1U), widest->second);
  }
  if (!any) throw culprit::bad_input("there is no dtype " + flags["--dtype"]);
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "bench-compare: %s\n", failure.what());
  return 2;
}
