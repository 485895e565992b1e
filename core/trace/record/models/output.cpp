#include "core/trace/record/models/models.h"

namespace vkc {

void add_output_models(ModelTable& /*table*/) {}

}  // namespace vkc
