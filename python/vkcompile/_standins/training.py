"""Stand-ins for autograd and the optimizers."""

import torch

next_node_number = torch._C._autograd._get_sequence_nr
