//! Options, defines and spaces that depend on the device.

use serde_json::json;

use crate::kernels::registry::{answer, kernel, target};
use crate::support::fixture::Project;

fn project(keys: &str, value: &str) -> (Project, serde_json::Value) {
    let manifest = format!("{}source = 'k.cl'\n{keys}", target("k"));
    let project = Project::new(&[("graphrun.toml", &manifest), ("k.cl", &kernel("k", value))]);
    let listed = project.run("devices --json").exits(0).json();
    let device = listed["devices"][listed["chosen"].as_u64().unwrap() as usize].clone();
    (project, device)
}

#[test]
fn each_condition_on_the_device_decides_a_define() {
    let (project, device) = project("", "0");
    let has = |name: &str| device["extensions"].as_array().unwrap().contains(&json!(name));
    let conditions = [
        ("device.type == 'cpu'".to_owned(), true),
        ("device.type == 'gpu'".into(), false),
        (format!("'{}' in device.vendor", &device["vendor"].as_str().unwrap()[1..]), true),
        ("'Abacus' in device.vendor".into(), false),
        ("device.fp16".into(), has("cl_khr_fp16")),
        ("device.fp64".into(), has("cl_khr_fp64")),
        ("'cl_khr_byte_addressable_store' in device.extensions".into(), true),
        ("'cl_khr_byte' in device.extensions".into(), false),
        ("device.opencl_c >= 120".into(), true),
        ("device.opencl_c >= 900".into(), false),
    ];
    let (mut manifest, mut text, mut expected) =
        (project.read("graphrun.toml"), "0\n".to_owned(), 0);
    for (bit, (condition, holds)) in conditions.iter().enumerate() {
        let gives = match bit % 2 {
            0 => format!("defines.BIT{bit} = 1"),
            _ => format!("options = ['-DBIT{bit}']"),
        };
        manifest += &format!("[[kernel.k.when]]\nif = \"{condition}\"\n{gives}\n");
        text += &format!("#ifdef BIT{bit}\n| 1 << {bit}\n#endif\n");
        expected |= i32::from(*holds) << bit;
    }
    project.write("graphrun.toml", manifest);
    project.write("k.cl", kernel("k", &text));
    project.make("").executed("1 build, 1 run");
    assert_eq!(answer(&project, "k"), expected);
    project.edit("graphrun.toml", "defines.BIT0 = 1", "defines.OTHER0 = 1");
    project.make("").executed("1 build, 1 run");
    project.edit("graphrun.toml", "-DBIT1", "-DOTHER");
    project.make("").executed("");
    project.edit("graphrun.toml", "device.fp64", "device.fp46");
    project.run("plan").exits(2).says("unknown name `device.fp46`; did you mean");
}

#[test]
fn the_limits_serve_in_defines_parameters_and_constraints() {
    let keys = r#"computed.KIB = "device.local_memory // 1024"
tune.params.MOST = "[device.max_work_group_size * times for times in (1, 2)]"
tune.constraints = ["MOST <= device.max_work_item_sizes[0]"]"#;
    let (project, device) = project(keys, "KIB * 10000 + MOST");
    project.make("");
    assert_eq!(project.statuses("k"), ["ok"]);
    let limit = |name: &str| device[name].as_i64().unwrap() as i32;
    let expected = limit("local_memory") / 1024 * 10000 + limit("max_work_group_size");
    assert_eq!(answer(&project, "k"), expected);
}
