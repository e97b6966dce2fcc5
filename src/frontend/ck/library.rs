//! Brings providers into the tree, and builds those that come as sources.

use anyhow::Result;
use graphrun_graph::Kind;

use super::environment::Environment;
use super::provider::Provider;
use super::site::PRIVATE;
use super::stage::Stage;
use super::template::quoted;
use super::tree::Tree;
use super::usage::{HEADERS, Insight};
use super::workshop::Workshop;
use super::{ROOT, builtin};
use crate::input::error::refusal;

/// The flags that make gcc and clang list their headers, and keep the sandbox's path out of objects.
pub fn tracking_flags() -> String {
    format!("-MD -MF {ROOT}/{PRIVATE}/{HEADERS} -ffile-prefix-map={ROOT}=.")
}

/// A provider's `-I` and other flags for compiling.
pub fn compile_flags(provider: &Provider) -> impl Iterator<Item = String> {
    let includes = provider.includes.iter().map(|folder| format!("-I{}", quoted(folder)));
    includes.chain(provider.compile_flags.iter().map(|flag| quoted(flag)))
}

impl Workshop<'_> {
    /// Those that the build sees, or the others.
    pub fn add_providers(&mut self, for_build: bool) -> Result<()> {
        for each in self.dependencies.iter().filter(|each| each.dependency.for_build == for_build) {
            self.tree.add_provider(self.cx, &each.provider)?;
            if !each.provider.sources.is_empty() {
                self.build_library(&each.provider)?;
            }
        }
        Ok(())
    }

    /// Nothing of the program enters these nodes, so all programs share them.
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
            let (own, tracking, file) =
                (&provider.source_flags, tracking_flags(), quoted(&format!("../../{path}")));
            let line =
                format!("{compiler} -c -O2 -fPIC {flags} {own} {tracking} {file} -o {index}.o");
            let stage = Stage::new(Kind::Build, path, &tree, &folder, &environment, line);
            Stage { insight: Insight::Listed, ..stage }.demand(cx, &[])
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
