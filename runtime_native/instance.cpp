#include "runtime_native/instance.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <optional>

VULKAN_HPP_DEFAULT_DISPATCH_LOADER_DYNAMIC_STORAGE

namespace vkc::vulkan {
namespace {

constexpr const char* kValidationLayer = "VK_LAYER_KHRONOS_validation";

constexpr const char* kNoLoader =
    "the Vulkan loader is not installed. Install libvulkan1 (Debian, Ubuntu), vulkan-loader "
    "(Fedora) or libvulkan-loader (conda-forge), and your GPU's Vulkan driver";
constexpr const char* kNoDriver =
    "no driver for Vulkan 1.1 or later was found. Install your GPU's Vulkan driver, or the "
    "software "
    "driver lavapipe: mesa-vulkan-drivers (Debian, Ubuntu, Fedora) or mesa-lavapipe (conda-forge)";

// Best first.
constexpr std::pair<vk::PhysicalDeviceType, std::string_view> kKinds[] = {
    {vk::PhysicalDeviceType::eDiscreteGpu, "discrete GPU"},
    {vk::PhysicalDeviceType::eIntegratedGpu, "integrated GPU"},
    {vk::PhysicalDeviceType::eVirtualGpu, "virtual GPU"},
    {vk::PhysicalDeviceType::eOther, "other"},
    {vk::PhysicalDeviceType::eCpu, "software"}};

std::atomic<bool> usable = true;

// An abort is the one failure that no test runner, subprocess or `except` can miss.
VKAPI_ATTR vk::Bool32 VKAPI_CALL
abort_on_message(vk::DebugUtilsMessageSeverityFlagBitsEXT, vk::DebugUtilsMessageTypeFlagsEXT,
                 const vk::DebugUtilsMessengerCallbackDataEXT* data, void*) {
  std::fprintf(stderr, "vkcompile: Vulkan validation failed: %s\n", data->pMessage);
  std::abort();
}

vk::Instance create_validated(vk::InstanceCreateInfo info, std::vector<const char*> extensions) {
  const auto layers = vk::enumerateInstanceLayerProperties();
  if (std::ranges::none_of(layers, [](const vk::LayerProperties& layer) {
        return std::string_view(layer.layerName) == kValidationLayer;
      })) {
    throw std::runtime_error(
        "VKCOMPILE_VALIDATE is set, but the Vulkan validation layer is not installed");
  }
  const vk::Bool32 on = vk::True, off = vk::False;
  const auto setting = [](const char* name, const vk::Bool32& value) {
    return vk::LayerSettingEXT{kValidationLayer, name, vk::LayerSettingTypeEXT::eBool32, 1, &value};
  };
  const std::array settings = {setting("validate_sync", on),
                               setting("syncval_shader_accesses_heuristic", on),
                               setting("check_shaders_caching", off)};
  using Severity = vk::DebugUtilsMessageSeverityFlagBitsEXT;
  using Kind = vk::DebugUtilsMessageTypeFlagBitsEXT;
  const vk::DebugUtilsMessengerCreateInfoEXT messenger{
      .messageSeverity = Severity::eWarning | Severity::eError,
      .messageType = Kind::eValidation | Kind::ePerformance,
      .pfnUserCallback = abort_on_message};
  const vk::LayerSettingsCreateInfoEXT chain{
      .pNext = &messenger, .settingCount = settings.size(), .pSettings = settings.data()};
  extensions.insert(extensions.end(),
                    {vk::EXTDebugUtilsExtensionName, vk::EXTLayerSettingsExtensionName});
  info.pNext = &chain;
  info.enabledLayerCount = 1;
  info.ppEnabledLayerNames = &kValidationLayer;
  info.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();
  const vk::Instance instance = vk::createInstance(info);
  VULKAN_HPP_DEFAULT_DISPATCHER.init(instance);
  std::ignore = instance.createDebugUtilsMessengerEXT(messenger);
  return instance;
}

vk::Instance create_instance() {
  const vk::ApplicationInfo application{.pEngineName = "vkcompile", .apiVersion = vk::ApiVersion11};
  vk::InstanceCreateInfo info{.pApplicationInfo = &application};
  std::vector<const char*> extensions;
  // The loader hides drivers such as MoltenVK unless asked.
  if (has_extension(vk::enumerateInstanceExtensionProperties(),
                    vk::KHRPortabilityEnumerationExtensionName)) {
    extensions.push_back(vk::KHRPortabilityEnumerationExtensionName);
    info.flags = vk::InstanceCreateFlagBits::eEnumeratePortabilityKHR;
  }
  const char* validate = std::getenv("VKCOMPILE_VALIDATE");
  if (validate && *validate && std::string_view(validate) != "0") {
    return create_validated(info, extensions);
  }
  info.enabledExtensionCount = static_cast<uint32_t>(extensions.size());
  info.ppEnabledExtensionNames = extensions.data();
  const vk::Instance instance = vk::createInstance(info);
  VULKAN_HPP_DEFAULT_DISPATCHER.init(instance);
  return instance;
}

std::string driver_name(const Adapter& adapter) {
  if (!has_extension(adapter.extensions, vk::KHRDriverPropertiesExtensionName)) return "unknown";
  vk::PhysicalDeviceDriverProperties driver;
  vk::PhysicalDeviceProperties2 properties{.pNext = &driver};
  adapter.handle.getProperties2(&properties);
  return std::string(driver.driverName.data()) + " " + driver.driverInfo.data();
}

std::optional<Adapter> describe(vk::PhysicalDevice device, std::string_view kind) {
  const vk::PhysicalDeviceProperties properties = device.getProperties();
  const auto families = device.getQueueFamilyProperties();
  const auto compute = std::ranges::find_if(families, [](const vk::QueueFamilyProperties& family) {
    return bool(family.queueFlags & vk::QueueFlagBits::eCompute);
  });
  const uint32_t version = properties.apiVersion;
  if (version < vk::ApiVersion11 || compute == families.end()) return std::nullopt;
  Adapter adapter{device, static_cast<uint32_t>(compute - families.begin()),
                  device.enumerateDeviceExtensionProperties()};
  adapter.info = {properties.deviceName.data(), std::string(kind), driver_name(adapter),
                  std::to_string(vk::apiVersionMajor(version)) + "." +
                      std::to_string(vk::apiVersionMinor(version)) + "." +
                      std::to_string(vk::apiVersionPatch(version)),
                  properties.deviceType != vk::PhysicalDeviceType::eCpu};
  return adapter;
}

Instance open_instance() {
  try {
    static const auto* const loader = new vk::detail::DynamicLoader;
    VULKAN_HPP_DEFAULT_DISPATCHER.init(*loader);
  } catch (const std::runtime_error&) {
    return {.why_no_adapter = kNoLoader};
  }
  Instance instance{.why_no_adapter = kNoDriver};
  try {
    instance.handle = create_instance();
    const auto devices = instance.handle.enumeratePhysicalDevices();
    for (const auto& [type, kind] : kKinds) {
      for (const vk::PhysicalDevice device : devices) {
        if (device.getProperties().deviceType != type) continue;
        if (auto adapter = describe(device, kind)) instance.adapters.push_back(std::move(*adapter));
      }
    }
  } catch (const vk::SystemError& error) {
    instance.why_no_adapter += std::string(" (") + error.what() + ")";
  }
  // Registered after the drivers' own handlers, and so run before them.
  std::atexit([] { usable = false; });
  pthread_atfork(nullptr, nullptr, [] { usable = false; });
  return instance;
}

}  // namespace

const Instance& Instance::get() {
  static const auto* const instance = new Instance(open_instance());
  return *instance;
}

bool has_extension(const std::vector<vk::ExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(extensions, [&](const vk::ExtensionProperties& extension) {
    return std::string_view(extension.extensionName) == name;
  });
}

bool driver_is_usable() { return usable; }

}  // namespace vkc::vulkan
