#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/ops/arg.h"

namespace vkc::ops {

struct CallArgs {
  std::vector<Arg> positional;
  std::vector<std::pair<std::string, Arg>> keywords;
  bool is_method = false;
};

// A parameter list such as "Tensor input, int[1]? dim=None, *, bool keepdim=False".
//
// The types are Tensor, Scalar, Operand (either of those), int, float, bool, str, DType, Format,
// Device (the CPU), Layout (strided), None, False (only that), Any, Tensor[], Scalar[], int[], and
// int[1] (a list or one integer). A `?` also admits None.
class Signature {
 public:
  explicit Signature(std::string_view text);

  // One argument for each parameter, or nothing if the call does not fit.
  std::optional<std::vector<Arg>> bind(const CallArgs& call) const;

 private:
  struct Parameter {
    std::string name;
    bool (*admits)(const Arg&) = nullptr;
    bool admits_none = false;
    bool is_integer_list = false;
    std::optional<Arg> fallback;
  };

  bool takes_loose_sizes(const CallArgs& call) const;

  std::vector<Parameter> parameters_;
  size_t positional_count_ = 0;
};

}  // namespace vkc::ops
