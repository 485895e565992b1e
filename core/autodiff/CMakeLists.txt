vkc_library(vkc_autodiff vkc_ops)
