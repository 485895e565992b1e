vkc_library(vkc_device vkc_kernel)
