//! Projects for the CUDA back end. They compile with the real NVRTC, and run on a GPU or on a test
//! double for its driver.

use std::path::Path;

use super::fixture::{CHECKOUT, Outcome, Project, missing, not_run};

impl Project {
    /// Makes the project use the test double in `cuda/driver.c`.
    pub fn on_stand_in(mut self) -> Option<Self> {
        let Ok(nvrtc) = std::env::var("GRAPHRUN_TEST_PYTHON") else {
            return missing(
                "GRAPHRUN_TEST_PYTHON names no folder with NVRTC; scripts/test sets it",
            );
        };
        self.build_double("driver.c", "libcuda.so.1");
        let folder = self.root.path();
        let variables = [
            ("LD_LIBRARY_PATH", folder.display().to_string()),
            ("STAND_IN", folder.display().to_string()),
            ("CUDA_HOME", nvrtc),
            ("GRAPHRUN_DEVICE", "gpu,cpu".into()),
        ];
        self.env.extend(variables.map(|(name, value)| (name.into(), value)));
        Some(self)
    }

    /// Compiles a file of `cuda/` to a library that the project's commands find.
    pub fn build_double(&self, source: &str, library: &str) {
        let source = Path::new(CHECKOUT).join("tests/cli/support/cuda").join(source);
        let mut compiler = self.program("cc");
        compiler.args(["-shared", "-fPIC", "-o"]).arg(self.root.path().join(library)).arg(source);
        Outcome::from(compiler.output().unwrap()).exits(0);
    }

    /// Changes one of the settings that `cuda/driver.c` reads.
    pub fn set_stand_in(&self, setting: &str, number: i32) {
        std::fs::write(self.root.path().join(setting), number.to_string()).unwrap();
    }

    /// Makes the project use the machine's NVIDIA GPU.
    pub fn on_gpu(mut self) -> Option<Self> {
        self.env.insert("GRAPHRUN_DEVICE".into(), "gpu".into());
        if has_gpu() { Some(self) } else { not_run("there is no NVIDIA GPU") }
    }

    /// Like [`Project::on_gpu`], for a card of compute capability 9.0.
    pub fn on_hopper(self) -> Option<Self> {
        let project = self.on_gpu()?;
        let query = ["--query-gpu=compute_cap", "--format=csv,noheader"];
        let answer = project.program("nvidia-smi").args(query).output().unwrap().stdout;
        if answer.starts_with(b"9.0") { Some(project) } else { not_run("the GPU is no Hopper") }
    }

    pub fn on_gpu_or_stand_in(self) -> Option<Self> {
        if has_gpu() { self.on_gpu() } else { self.on_stand_in() }
    }
}

fn has_gpu() -> bool {
    Path::new("/dev/nvidiactl").exists()
}
