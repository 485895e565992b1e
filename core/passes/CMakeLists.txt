vkc_library(vkc_passes vkc_graph vkc_device vkc_shaders)
