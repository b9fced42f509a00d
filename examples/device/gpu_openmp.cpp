// The same source for Thrust's OpenMP backend, which the host compiler builds.
#include "gpu.cu"  // NOLINT(bugprone-suspicious-include)
