#pragma once

// Runs subgraphs. A procedure's first arguments are its own, and the rest are what its subgraphs
// take from around them.

#include <memory>
#include <optional>
#include <vector>

#include "python/bridge/capture.h"

namespace vkc::bridge {

struct Subgraph {
  std::shared_ptr<const Capture> capture;
  // For each input, which of the call's arguments it is.
  std::vector<int> arguments;
};

// The first argument is the predicate. A result with a layout is copied if it has other strides.
std::shared_ptr<Procedure> make_cond(Subgraph if_true, Subgraph if_false,
                                     std::vector<std::optional<Port>> layouts);
// The first arguments are the loop's variables, one for each layout. `test` gives a number.
std::shared_ptr<Procedure> make_while_loop(Subgraph test, Subgraph body, std::vector<Port> layouts);

}  // namespace vkc::bridge
