// The same source for Thrust's OpenMP backend, which the host compiler builds.
#include "thrust_test.cu"  // NOLINT(bugprone-suspicious-include)
