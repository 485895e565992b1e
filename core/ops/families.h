#pragma once

#include "core/ops/op_table.h"

namespace vkc::ops {

void add_activations(OpTable& table);
void add_arithmetic(OpTable& table);
void add_attention(OpTable& table);
void add_binary_math(OpTable& table);
void add_comparisons(OpTable& table);
void add_contractions(OpTable& table);
void add_conversions(OpTable& table);
void add_convolutions(OpTable& table);
void add_creation(OpTable& table);
void add_foreach(OpTable& table);
void add_indexing(OpTable& table);
void add_joins(OpTable& table);
void add_losses(OpTable& table);
void add_matrix_products(OpTable& table);
void add_metadata(OpTable& table);
void add_normalizations(OpTable& table);
void add_norms(OpTable& table);
void add_padding(OpTable& table);
void add_pooling(OpTable& table);
void add_random(OpTable& table);
void add_rearrangements(OpTable& table);
void add_recurrent(OpTable& table);
void add_reductions(OpTable& table);
void add_resampling(OpTable& table);
void add_scans(OpTable& table);
void add_sorting(OpTable& table);
void add_splits(OpTable& table);
void add_subscripts(OpTable& table);
void add_unary_math(OpTable& table);
void add_view_copies(OpTable& table);
void add_views(OpTable& table);

}  // namespace vkc::ops
