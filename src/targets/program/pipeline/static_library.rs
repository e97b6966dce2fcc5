//! Adds providers to the tree, and compiles those that come as source files into static libraries.

use anyhow::Result;
use graphrun_graph::Kind;

use super::state::Pipeline;
use crate::input::error::refusal;
use crate::targets::program::layout::{PRIVATE, ROOT};
use crate::targets::program::providers::builtin;
use crate::targets::program::providers::provider::Provider;
use crate::targets::program::stage::environment::Environment;
use crate::targets::program::stage::node::Stage;
use crate::targets::program::stage::shell::quoted;
use crate::targets::program::stage::tree::Tree;
use crate::targets::program::stage::used_files::{HEADERS, Tracking};

/// The flags that make gcc and clang list their headers, and keep the sandbox's path out of objects.
pub fn tracking_flags() -> String {
    format!("-MD -MF {ROOT}/{PRIVATE}/{HEADERS} -ffile-prefix-map={ROOT}=.")
}

/// The flags for compiling against a provider, such as its `-I` folders.
pub fn compile_flags(provider: &Provider) -> impl Iterator<Item = String> {
    let includes = provider.includes.iter().map(|folder| format!("-I{}", quoted(folder)));
    includes.chain(provider.compile_flags.iter().map(|flag| quoted(flag)))
}

impl Pipeline<'_> {
    /// Adds the providers that the build needs, or else those that only the run needs.
    pub fn add_providers(&mut self, for_build: bool) -> Result<()> {
        for each in self.dependencies.iter().filter(|each| each.dependency.for_build == for_build) {
            self.tree.add_provider(self.cx, &each.provider)?;
            if !each.provider.sources.is_empty() {
                self.build_library(&each.provider)?;
            }
        }
        Ok(())
    }

    /// Compiles a provider's sources into a static library. The keys of these nodes hold nothing of
    /// the program, so all programs share the library.
    fn build_library(&mut self, provider: &Provider) -> Result<()> {
        let (cx, folder) = (self.cx, provider.built());
        let mut tree = Tree::default();
        tree.add_provider(cx, provider)?;
        let is_c = |source: &String| source.ends_with(".c");
        let language = usize::from(!provider.sources.iter().all(is_c));
        let mut environment = Environment::default();
        environment.add_provider(&builtin::compilers(&cx.files, language)?.map_err(refusal)?)?;
        let flags = compile_flags(provider).collect::<Vec<_>>().join(" ");
        let sources: Vec<_> = provider.sources.iter().enumerate().collect();
        let objects = cx.scope.map(&sources, usize::MAX, |&(index, source)| {
            let compiler = if is_c(source) { "$CK_CC" } else { "$CK_CXX" };
            let path = format!("{}/{source}", provider.home());
            let (own, listing, file) =
                (&provider.source_flags, tracking_flags(), quoted(&format!("../../{path}")));
            let line =
                format!("{compiler} -c -O2 -fPIC {flags} {own} {listing} {file} -o {index}.o");
            let stage = Stage::new(Kind::Build, path, &tree, &folder, &environment, line);
            Stage { tracking: Tracking::Listed, ..stage }.demand(cx, &[])
        })?;

        let mut tree = Tree::default();
        objects.iter().for_each(|(_, done)| tree.apply(&done.changes));
        let name = format!("lib{}.a", provider.library);
        let line = format!("ZERO_AR_DATE=1 ar rcs {name} *.o");
        let after: Vec<_> = objects.iter().map(|(digest, _)| *digest).collect();
        let (digest, archive) =
            Stage::new(Kind::Post, name, &tree, &folder, &environment, line).demand(cx, &after)?;
        self.tree.apply(&archive.changes);
        self.latest.push(digest);
        Ok(())
    }
}
