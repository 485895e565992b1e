vkc_library(vkc_ops vkc_graph)
