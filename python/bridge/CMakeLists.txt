find_package(dlpack CONFIG REQUIRED)
vkc_library(vkc_bridge vkc_autodiff vkc_passes nanobind-static dlpack::dlpack)
