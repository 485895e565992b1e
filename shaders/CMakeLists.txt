vkc_library(vkc_shaders vkc_graph vkc_kernel vkc_device)
