//! What the CUDA back end does when the machine fails or changes.

use super::cuda::twice;
use crate::support::samples::MANIFEST;

#[test]
fn an_error_of_the_machine_is_not_held_against_the_variant() {
    let (ecc, no_memory, unknown) = (214, 2, 999);
    let Some(project) = twice("[0]").on_stand_in() else { return };
    let failures = [
        ("cuLaunchKernelEx", ecc),
        ("cuLaunchKernelEx", unknown),
        ("cuModuleGetFunction", no_memory),
        ("cuModuleGetGlobal_v2", no_memory),
        ("cuOccupancyMaxActiveBlocksPerMultiprocessor", ecc),
        ("cuEventElapsedTime", unknown),
    ];
    for (function, status) in failures {
        project.set_stand_in(function, status);
        project.run("make").exits(1).says(&format!("CUDA error {status}"));
        project.set_stand_in(function, 0);
    }
    project.make("");
    assert_eq!(project.statuses("k"), ["ok"]);
}

#[test]
fn a_refused_launch_and_a_leak_of_tensor_memory_are_the_variants() {
    let Some(project) = twice("[4, 0]").on_stand_in() else { return };
    project.set_stand_in("cuLaunchKernelEx", 912);
    project.run("make").exits(1).says("2 launch");
    project.set_stand_in("cuLaunchKernelEx", 0);
    project.set_stand_in("crash", 721);
    project.make("--retry-failed");
    assert_eq!(project.statuses("k"), ["crash", "ok"]);
}

#[test]
fn another_card_with_the_same_number_gets_its_own_timings() {
    let Some(project) = twice("[0]").on_stand_in() else { return };
    project.make("");
    project.set_stand_in("card", 1);
    project.edit(MANIFEST, "grid = [4]\nlocal = [64]", "grid = [2]\nlocal = [128]");
    let outcome = project.make("").says("the device has changed");
    assert!(!outcome.stderr.contains("error"), "{}", outcome.stderr);
    assert_eq!(project.json("results/k/results.json")["device"]["name"], "Another stand-in");
    project.set_stand_in("card", 0);
    project.edit(MANIFEST, "grid = [2]\nlocal = [128]", "grid = [4]\nlocal = [64]");
    project.make("");
    assert_eq!(project.json("results/k/results.json")["device"]["name"], "Stand-in for a GPU");
}

#[test]
fn a_card_that_nvrtc_does_not_know_blames_no_variant() {
    let Some(project) = twice("[0]").on_stand_in() else { return };
    // No release of NVRTC from 12 on knows Kepler.
    project.set_stand_in("major", 3);
    project.run("make").exits(2).says("does not know sm_30").says("nvidia-cuda-nvrtc-cu12");
}

#[test]
fn a_mig_device_has_its_cards_throttling_but_no_energy() {
    let Some(project) = twice("[0]").on_stand_in() else { return };
    project.build_double("nvml.c", "libnvidia-ml.so.1");
    project.edit(MANIFEST, "tune.params", "audit = false\ntune.params");
    project.make("").says("its board's limit lowered the GPU's clocks");
    project.edit(MANIFEST, "tune.params", "timing.energy = true\ntune.params");
    project.run("make").exits(1).says("a MIG device shares");
}

#[test]
fn another_power_limit_times_again_and_compiles_nothing() {
    let Some(mut project) = twice("[0]").on_stand_in() else { return };
    project.build_double("nvml.c", "libnvidia-ml.so.1");
    project.make("--no-audit");
    project.make("--no-audit").executed("");
    project.env.insert("WATTS".into(), "300".into());
    let made = project.make("--no-audit");
    assert!(made.ran("build") == 0 && made.ran("run") > 0);
    let method = project.json("results/k/results.json")["timing"].take();
    assert_eq!(method, "a cold cache, a power limit of 300 W");
}
