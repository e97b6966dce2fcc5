//! `--arch`, with which a command compiles for a card that is not here.

#[derive(Clone, Copy, Default, clap::Args)]
pub struct ArchitectureArg {
    /// Compiles CUDA kernels for this architecture, such as sm_90a, with no GPU and no driver
    #[arg(long = "arch", value_name = "ARCH", value_parser = capability)]
    pub capability: Option<u32>,
}

/// From Hopper on, graphrun always compiles with the suffix `a`, so that may be left out.
fn capability(text: &str) -> Result<u32, String> {
    let digits = text.strip_prefix("sm_").map(|rest| rest.strip_suffix('a').unwrap_or(rest));
    let capability =
        digits.and_then(|digits| digits.parse().ok()).filter(|number| (50..1000).contains(number));
    capability.ok_or_else(|| "write an architecture as nvcc does, such as sm_80 or sm_90a".into())
}
