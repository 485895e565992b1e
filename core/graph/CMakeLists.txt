vkc_library(vkc_graph)
