#pragma once

#include <functional>
#include <string>

#include "core/report/report.h"

namespace vkc {

// Gives the URI of a source file, or nothing for code that has no file.
using UriOf = std::function<std::string(const std::string& file)>;

// A SARIF 2.1.0 log, with a warning for each break and a note for everything else.
std::string to_sarif(const Report& report, const UriOf& uri_of);

}  // namespace vkc
