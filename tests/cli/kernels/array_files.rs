//! Arrays in the forms that people have them.

use super::arguments::{copying, numpy};
use crate::support::fixture::Project;
use crate::support::samples::MANIFEST;

fn column(number: impl Fn(u32) -> String) -> String {
    (0..64).map(|index| number(index) + "\r\n").collect()
}

#[test]
fn a_table_takes_the_arguments_type_and_serves_as_a_reference() {
    let project = copying("float", "'f32'", "file = 'x.csv'");
    project.write(MANIFEST, project.read(MANIFEST) + "check.y.file = 'x.csv'");
    project.write("x.csv", "x\r\n".to_owned() + &column(|index| index.to_string()));
    project.make("--no-audit");
    assert_eq!(project.array::<f32>("results/k/y.npy")[63], 63.0);
    project.refuses(&[("'x.csv' }", "'x.csv', raw = true }", "drop `raw`")]);
    project.write("x.csv", column(|index| format!("{index}e38")));
    project.run("make").exits(2).says("x.csv holds 4e38, which is no f32");
}

#[test]
fn convert_is_advised_only_where_it_works() {
    let project = copying("uchar", "'u8'", "file = 'x.csv'");
    project.write("x.csv", column(|index| format!("{index}.5")));
    project.run("make").exits(2).says("convert = true");
    project.write("x.csv", column(|index| format!("{index}0.5")));
    assert!(!project.run("make").exits(2).stderr.contains("convert"));
}

#[test]
fn a_picture_has_its_depth_and_the_arguments_channels() {
    let project = copying("ushort4", "'u16x4'", "file = 'x.png'");
    project.write(MANIFEST, project.read(MANIFEST).replace("shape = [64]", "shape = [4, 16]"));
    for red in [1000, 1001] {
        let pixel = |x, y| image::Rgb([red, x as u16, y as u16]);
        image::ImageBuffer::from_fn(16, 4, pixel).save(project.path("x.png")).unwrap();
        project.make("");
        assert_eq!(project.array::<u16>("results/k/y.npy")[252..], [red, 15, 3, 65535]);
    }
}

#[test]
fn an_operation_converts_its_inputs() {
    let manifest =
        "[kernel.s]\nuse = 'softmax'\ninputs.x = 'x.npy'\ntune.budget = 1\ntiming.repeats = 1";
    let project = Project::new(&[(MANIFEST, manifest), ("x.csv", "5,5\n")]);
    numpy(&project, "np.save('x', np.log([[1, 3]]))\nnp.savez('two', a=[1], b=[2])");
    project.make("").says("validated");
    assert!((project.array::<f32>("results/s/y.npy")[1] - 0.75).abs() < 1e-6);
    project.refuses(&[("x.npy", "two.npz", "save the array as `x`")]);
    project.edit(MANIFEST, "x.npy", "x.csv");
    project.make("");
    assert_eq!(project.array::<f32>("results/s/y.npy"), [0.5, 0.5]);
}
