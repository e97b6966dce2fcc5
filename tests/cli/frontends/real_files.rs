//! Projects as people really keep them give the same results as clean ones.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::samples::{MANIFEST, multiples, scale};

#[test]
fn odd_folders_and_links_change_nothing() {
    let mut project = scale();
    let root = project.root.path().to_owned();
    for (variable, name) in [("GRAPHRUN_CACHE", "mon dépôt #1"), ("TMPDIR", "it's 一時 \"files\"")]
    {
        fs::create_dir(root.join(name)).unwrap();
        project.env.insert(variable.into(), root.join(name).display().to_string());
    }
    for (link, real) in [
        ("project/scale.cl", "noyau é.cl"),
        ("project/inc/deep/b.h", "en-tête b.h"),
        ("project/inc", "mes en-têtes"),
        ("project", "Größe des Projekts"),
    ] {
        fs::rename(root.join(link), root.join(real)).unwrap();
        symlink(root.join(real), root.join(link)).unwrap();
    }
    project.make("copy");
    assert_eq!(project.array::<f32>("results/copy/copy.npy"), multiples(3.0));
    project.make("copy").executed("");
    project.edit("../en-tête b.h", "3 *", "4 *");
    project.make(&format!("'{}'", project.path("results/copy").display()));
    assert_eq!(project.array::<f32>("results/copy/copy.npy"), multiples(4.0));
    project.run("bundle").exits(0);
    project.run("verify graphrun-bundle.tar.gz").exits(0);
}

#[test]
fn files_saved_on_windows_are_the_same_program() {
    let project = scale();
    project.make("scale");
    for name in [MANIFEST, "scale.cl", "inc/a.h", "inc/deep/b.h"] {
        project.write(name, format!("\u{feff}{}", project.read(name).replace('\n', "\r\n")));
    }
    project.make("scale").executed("");
}
