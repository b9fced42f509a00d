#include <culprit/repro/detail/command_line.ipp>
