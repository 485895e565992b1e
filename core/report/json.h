#pragma once

#include <string>

#include "core/report/report.h"

namespace vkc {

std::string to_json(const Report& report);

}  // namespace vkc
