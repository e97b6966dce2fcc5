//! The environment variables that change what a driver compiles, or how fast the result runs.
//!
//! Drivers gain new variables with every release. So a variable counts if it belongs to a driver's
//! family, unless it is known to be harmless.

/// These come first and in this order, because stored keys list them so.
const FIRST: [&str; 8] = [
    "POCL_AFFINITY",
    "POCL_EXTRA_BUILD_FLAGS",
    "POCL_FORCE_PARALLEL_OUTER_LOOP",
    "POCL_LLVM_CPU_NAME",
    "POCL_WORK_GROUP_METHOD",
    "POCL_WORK_GROUP_SPECIALIZATION",
    "AMD_OCL_BUILD_OPTIONS",
    "AMD_OCL_BUILD_OPTIONS_APPEND",
];

/// Each family's prefix, and a word in the name of the platform that reads it. The word is empty
/// where nothing but a driver would use the prefix.
const FAMILIES: [(&str, &str); 25] = [
    ("POCL_", ""),
    ("CL_CONFIG_", ""),
    ("RUSTICL_", ""),
    ("CLOVER_", ""),
    ("CLVK_", ""),
    ("IGC_", ""),
    ("AMD_OCL_", ""),
    ("OCLGRIND_BUILD_", ""),
    ("VOLCANO_", "Intel"),
    ("NEO", "Intel"),
    ("Inject", "Intel"),
    ("Override", "Intel"),
    ("DPCPP_CPU_", "Intel"),
    ("AMD_", "AMD"),
    ("GPU_", "AMD"),
    ("HSA_", "AMD"),
    ("ROC_", "AMD"),
    ("CUDA_", "NVIDIA"),
    ("LP_", "rusticl"),
    ("GALLIVM_", "rusticl"),
    ("NIR_", "rusticl"),
    ("ACO_", "rusticl"),
    ("AMD_DEBUG", "rusticl"),
    ("INTEL_DEBUG", "rusticl"),
    ("MALI_", "ARM"),
];

/// The parts of names that mark a variable as harmless. Such a variable places a cache or a
/// toolkit, turns on logging, sets a limit on memory, or chooses devices and cores, which a
/// device's identity shows anyway. graphrun's workers set some of them.
const HARMLESS: [&str; 31] = [
    "_CACHE_DIR",
    "_KERNEL_CACHE",
    "CUDA_CACHE_",
    "_COMGR_CACHE",
    "_TEMP_FILES",
    "_HOME",
    "_ROOT",
    "CUDA_PATH",
    "CUDA_TOOLKIT",
    "CUDA_VERSION",
    "CUDA_DRIVER_VERSION",
    "CUDA_ARCH",
    "CUDA_MODULE_LOADING",
    "_DIRECTORY",
    "POCL_DEBUG",
    "POCL_TRAC",
    "POCL_VERBOSE",
    "POCL_VECTORIZER_REMARKS",
    "_LOG",
    "_ShaderDump",
    "_MEMORY_LIMIT",
    "_ALLOC_PERCENT",
    "_HEAP_SIZE",
    "_GLOBAL_MEM_SIZE",
    "_MAX_MEM_ALLOC_SIZE",
    "_DEVICES",
    "_DEVICE_OR",
    "RUSTICL_ENABLE",
    "POCL_MAX_PTHREAD_COUNT",
    "POCL_CPU_MAX_CU_COUNT",
    "POCL_FULL_REPLICATION_THRESHOLD",
];

/// The prefixes of all variables that may be among a device's settings.
pub fn driver_variable_prefixes() -> impl Iterator<Item = &'static str> {
    FAMILIES.into_iter().map(|(prefix, _)| prefix)
}

/// This process's variables that count for a device of this platform, as `NAME=value`.
pub(crate) fn settings(platform: &str) -> Vec<String> {
    let is_read = |name: &str| {
        FAMILIES.iter().any(|(prefix, word)| name.starts_with(prefix) && platform.contains(word))
    };
    let mut settings: Vec<_> = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value)))
        .filter(|(name, _)| is_read(name) && !HARMLESS.iter().any(|part| name.contains(part)))
        .collect();
    settings.sort_by_key(|(name, _)| {
        (FIRST.iter().position(|first| first == name).unwrap_or(FIRST.len()), name.clone())
    });
    settings.iter().map(|(name, value)| format!("{name}={}", value.display())).collect()
}
