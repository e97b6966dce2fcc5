//! The environment variables that loaders and drivers read.
//!
//! Drivers gain new variables with every release. So a variable counts if it belongs to a driver's
//! family, unless it is known to be harmless. A variable that looks like a credential belongs to no
//! family, whatever its prefix.

use std::ffi::{OsStr, OsString};
use std::sync::LazyLock;

use regex::bytes::Regex;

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
const FAMILIES: [(&str, &str); 26] = [
    ("POCL_", ""),
    ("CL_CONFIG_", ""),
    ("RUSTICL_", ""),
    ("CLOVER_", ""),
    ("CLVK_", ""),
    ("IGC_", ""),
    ("AMD_OCL_", ""),
    ("OCLGRIND_BUILD_", ""),
    ("VOLCANO_", "Intel"),
    ("NEO_", "Intel"),
    ("NEOReadDebugKeys", "Intel"),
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

/// The prefixes of the variables that choose a driver or a device, or that only a host program's
/// libraries read.
const HOST_FAMILIES: [&str; 10] = [
    "OCL_",
    "OPENCL_",
    "OCLGRIND_",
    "ROCR_",
    "HIP_",
    "NVIDIA_TF32_OVERRIDE",
    "NVIDIA_VISIBLE_DEVICES",
    "NVIDIA_DRIVER_CAPABILITIES",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
];

/// The parts of names that mark a variable as harmless. Such a variable places a cache or a
/// toolkit, turns on logging, or describes a container.
const HARMLESS: [&str; 27] = [
    "_CACHE_DIR",
    "_KERNEL_CACHE",
    "CUDA_CACHE_",
    "NEO_CACHE_",
    "_COMGR_CACHE",
    "_TEMP_FILES",
    "_HOME",
    "_ROOT",
    "CUDA_PATH",
    "CUDA_BIN_PATH",
    "CUDA_INSTALL_",
    "CUDA_TOOLKIT",
    "HIP_PATH",
    "CUDA_VERSION",
    "CUDA_PKG_VERSION",
    "CUDA_DRIVER_VERSION",
    "NVIDIA_VISIBLE_DEVICES",
    "NVIDIA_DRIVER_CAPABILITIES",
    "_DIRECTORY",
    "POCL_DEBUG",
    "POCL_TRAC",
    "POCL_VERBOSE",
    "POCL_VECTORIZER_REMARKS",
    "OCL_ICD_DEBUG",
    "OCL_ICD_ENABLE_TRACE",
    "_LOG",
    "_ShaderDump",
];

/// The parts of names that mark a variable as mattering only to a host program. Such a variable
/// limits memory, or chooses devices and cores, which a device's identity shows anyway. graphrun's
/// workers set some of them.
const ONLY_FOR_PROGRAMS: [&str; 13] = [
    "CUDA_ARCH",
    "CUDA_MODULE_LOADING",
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

/// Whether a variable looks like a credential: by its name, or by a password or a private key in
/// its value.
pub fn is_secret_variable(name: &str, value: &OsStr) -> bool {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let name = "(?i-u)PASSW|PASSPHRASE|SECRET|TOKEN|CREDENTIAL|COOKIE|WEBHOOK|(API|ACCESS|PRIVATE|SSH|LICEN[CS]E|AUTH)KEY\
                    |(^|_)(KEYS?|PASS|PWD|PW|PAT|AUTH|AUTHORIZATION|BEARER|JWT|CREDS?|DSN)[0-9]*(_|$)";
        let value = r"(?i-u)://[^/@\s]+@|PRIVATE KEY-----|(password|passwd|token|secret|signature|api_?key)=";
        [name, value].map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    PATTERNS[0].is_match(name.as_bytes()) || PATTERNS[1].is_match(value.as_encoded_bytes())
}

/// Whether a driver's variable can change neither a result nor a timing.
pub fn is_harmless_variable(name: &str) -> bool {
    HARMLESS.iter().any(|part| name.contains(part))
}

/// The prefixes of all variables that loaders and drivers read.
pub fn driver_variable_prefixes() -> impl Iterator<Item = &'static str> {
    FAMILIES.into_iter().map(|(prefix, _)| prefix).chain(HOST_FAMILIES)
}

/// This process's variables that have one of those prefixes.
fn with_driver_prefix() -> impl Iterator<Item = (String, OsString)> {
    let all =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    all.filter(|(name, _)| driver_variable_prefixes().any(|prefix| name.starts_with(prefix)))
}

/// This process's variables that loaders and drivers read. A child program needs them to find the
/// same devices. Harmless variables are among them, and secrets never are.
pub fn driver_variables() -> impl Iterator<Item = (String, OsString)> {
    with_driver_prefix().filter(|(name, value)| !is_secret_variable(name, value))
}

/// The names of the secrets that have a driver's prefix. No key covers them, so a worker must not
/// get them: one might be a driver's variable after all.
pub(crate) fn secrets_with_driver_prefix() -> impl Iterator<Item = String> {
    let secrets = with_driver_prefix().filter(|(name, value)| is_secret_variable(name, value));
    secrets.map(|(name, _)| name)
}

/// Whether a driver's variable counts for the kernels on a device of this platform.
fn is_setting(name: &str, platform: &str) -> bool {
    FAMILIES.iter().any(|(prefix, word)| name.starts_with(prefix) && platform.contains(word))
        && !is_harmless_variable(name)
        && !ONLY_FOR_PROGRAMS.iter().any(|part| name.contains(part))
}

/// This process's variables that count for a device of this platform, as `NAME=value`.
pub fn driver_settings(platform: &str) -> Vec<String> {
    let mut settings =
        Vec::from_iter(driver_variables().filter(|(name, _)| is_setting(name, platform)));
    settings.sort_by_key(|(name, _)| {
        (FIRST.iter().position(|first| first == name).unwrap_or(FIRST.len()), name.clone())
    });
    settings.iter().map(|(name, value)| format!("{name}={}", value.display())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_told_from_the_variables_of_drivers() {
        let secrets = "NVIDIA_API_KEY AMD_APIKEY GPU_CLOUD_TOKEN CUDA_REPO_PASS HIP_db_password \
                       CLOVER_APP_SECRET VOLCANO_ACCESS_KEY_ID OCL_AUTH POCL_KEY2";
        for name in secrets.split(' ') {
            assert!(is_secret_variable(name, "1".as_ref()), "{name}");
        }
        let settings = "NEOReadDebugKeys POCL_DEBUG_LLVM_PASSES CL_CONFIG_CPU_FORCE_PRIVATE_MEM_SIZE \
                        CUDA_PATH HSA_OVERRIDE_GFX_VERSION POCL_EXTRA_BUILD_FLAGS";
        for name in settings.split(' ') {
            assert!(!is_secret_variable(name, "-I/opt/a@2/include".as_ref()), "{name}");
        }
        assert!(is_secret_variable("GPU_QUEUE", "redis://:word@host/0".as_ref()));
        assert!(is_secret_variable("CUDA_MIRROR", "https://host/x?token=word".as_ref()));
        assert!(is_secret_variable("AMD_SSHKEY", "word".as_ref()));
        assert!(!is_secret_variable("POCL_REMOTE0_PARAMETERS", "host:1234/0".as_ref()));
    }

    #[test]
    fn a_setting_counts_only_for_its_own_platform() {
        assert!(is_setting("NEOReadDebugKeys", "Intel(R) OpenCL"));
        assert!(is_setting("CUDA_FORCE_PTX_JIT", "NVIDIA CUDA"));
        assert!(!is_setting("CUDA_FORCE_PTX_JIT", "Intel(R) OpenCL"));
        for name in ["NEO4J_URI", "NEOVIM_THEME", "NEO_CACHE_PERSISTENT", "POCL_DEVICES"] {
            assert!(!is_setting(name, "Intel(R) OpenCL"), "{name}");
        }
    }
}
