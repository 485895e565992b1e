#pragma once

#include <memory>
#include <vector>

#include "python/bridge/capture.h"
#include "python/bridge/environment.h"
#include "python/bridge/inputs.h"

namespace vkc::bridge {

std::unique_ptr<TensorGraph> make_graph(std::shared_ptr<const Capture> capture,
                                        std::vector<InputGuard> guards, Environment environment);

}  // namespace vkc::bridge
