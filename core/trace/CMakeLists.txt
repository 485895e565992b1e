vkc_library(vkc_trace vkc_graph vkc_report nanobind-static)
