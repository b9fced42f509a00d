#include <culprit/compare/cpu_kernel.ipp>
