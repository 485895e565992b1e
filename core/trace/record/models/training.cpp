#include "core/trace/record/models/models.h"

namespace vkc {

void add_training_models(ModelTable& /*table*/) {}

}  // namespace vkc
