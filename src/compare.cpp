#include <culprit/compare/detail/cpu_kernel.ipp>
