vkc_library(vkc_builtin vkc_bridge vkc_device)
