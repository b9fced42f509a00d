#pragma once

#include <cstddef>

namespace culprit::detail {

/// These make a proof or a verdict sound. To loosen one is to risk a wrong answer.
namespace sound {

inline constexpr std::size_t clean_runs = 2;         // of the whole graph, before it is called clean
inline constexpr std::size_t failures_alone = 3;     // of a single op that no trace has shown wrong
inline constexpr std::size_t failures_in_a_row = 6;  // unexpected ones, before the candidate is checked for life
inline constexpr std::size_t largest_group = 16;     // more units than this are taken for a limit of the backend
inline constexpr std::size_t failing_swaps = 3;      // unrelated ops in a member's place that show such a limit
inline constexpr double highest_noise = 0.02;        // that an ordinary node may add: a little above int8's
inline constexpr double always_wrong = 0.05;         // a relative error that no quiet candidate explains
inline constexpr double least_gain = 16;             // of an op that is said to amplify rounding
inline constexpr double luck = 1e-4;                 // the most that chance may explain of a flaky culprit's runs
inline constexpr double luck_of_speed = 1e-3;  // the most that chance may explain of an op that is called quick enough

}  // namespace sound

/// These only bound the probes. A poor one costs runs, or leaves a failure unexplained.
namespace thrift {

inline constexpr std::size_t few_alike = 4;     // of more, the first stands for the harm that they do
inline constexpr std::size_t few_units = 4;     // a suspect of that size is examined without being narrowed
inline constexpr std::size_t few_partners = 8;  // and so many are tried at once
inline constexpr std::size_t affordable = 64;   // a set that can be examined, or shrunk, a unit at a time
inline constexpr std::size_t small_set = 32;    // one that another search left, and that is worth taking up
inline constexpr std::size_t doubts = 8;        // by then the candidate cannot be searched
inline constexpr std::size_t tries = 4;         // of one idea: widening a cut, another reader, another victim
inline constexpr std::size_t misses = 3;        // of look-alikes, or of the ops that a message names
inline constexpr std::size_t singles = 8;       // ops tried one by one: as swaps, amplified, or left by cones
inline constexpr std::size_t cone_probes = 64;
inline constexpr std::size_t drift_probes = 48;
inline constexpr std::size_t healing_probes = 40;  // to get round refused cuts
inline constexpr std::size_t passing_runs = 400;   // while waiting for a flaky fault
inline constexpr std::size_t timing_rounds = 300;  // by then an op is too near the limit to tell
inline constexpr std::size_t unsupported = 128;    // units, or types of them, that bisection sets aside
inline constexpr std::size_t unsupported_in_a_row = 8;

}  // namespace thrift

}  // namespace culprit::detail
