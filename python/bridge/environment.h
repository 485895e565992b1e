#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/ops/builder.h"
#include "core/trace/tensor_library.h"

namespace vkc::bridge {

// PyTorch's global state as one graph sees it: what was read, which becomes a guard, and what the
// recorded calls have changed since.
class Environment final : public ops::Modes {
 public:
  bool grad_enabled() override;
  bool inference_mode() override;
  std::optional<DType> autocast_type() override;
  DType default_dtype() override;
  bool flash_attention_enabled() override;

  // These throw ops::Refusal if Python code would see or change each op.
  void require_no_modes();
  void require_no_saved_tensor_hooks();

  struct Outcome {
    Operand result;
    // The call must be made again in each run.
    bool changes_state = false;
  };
  // Models a function of torch._C, or a constant type. Throws ops::Refusal if it has no model.
  Outcome call(const std::string& name, const LibraryCall& call, Symbols& symbols);

  bool holds(std::string* why) const;
  // Undoes the recorded calls, however many of them have run.
  void restore() const;

 private:
  struct Setting {
    std::string name;
    nb::object getter;
    nb::object argument;
    nb::object initial;
    nb::object current;
    nb::object setter;

    nb::object read() const;
  };

  Setting& setting(std::string_view name, nb::handle argument = {});
  Outcome assign(std::string_view getter, nb::handle setter,
                 const std::vector<nb::object>& arguments);
  Outcome change_nesting(int change);

  std::vector<Setting> settings_;
  bool modes_checked_ = false;
};

}  // namespace vkc::bridge
