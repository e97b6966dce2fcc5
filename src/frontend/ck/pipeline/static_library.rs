//! Adds providers to the tree, and compiles those that come as source files into static libraries.

use anyhow::Result;
use graphrun_graph::Kind;

use super::environment::Environment;
use super::inputs::add_provider;
use super::stage::Stage;
use super::state::Pipeline;
use crate::action::{ROOT, Tree};
use crate::frontend::ck::format::quoted;
use crate::frontend::ck::providers::{Provider, builtin};
use crate::input::refusal;

/// The flag that makes gcc and clang keep the sandbox's path out of an object. A variant whose binary
/// comes out the same is then not timed again.
pub fn without_sandbox_path() -> String {
    format!("-ffile-prefix-map={ROOT}=.")
}

/// The flags for compiling against a provider, such as its `-I` folders.
pub fn compile_flags(provider: &Provider) -> impl Iterator<Item = String> {
    let includes = provider.includes.iter().map(|folder| format!("-I{}", quoted(folder)));
    includes.chain(provider.compile_flags.iter().map(|flag| quoted(flag)))
}

impl Pipeline<'_> {
    /// Adds the providers that the build needs, or else those that only the run needs.
    pub fn add_providers(&mut self, for_build: bool) -> Result<()> {
        let all = self.dependencies.clone();
        for each in all.iter().filter(|each| each.dependency.for_build == for_build) {
            add_provider(self.cx, &mut self.tree, &each.provider)?;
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
        add_provider(cx, &mut tree, provider)?;
        let is_c = |source: &String| source.ends_with(".c");
        let language = usize::from(!provider.sources.iter().all(is_c));
        let mut environment = Environment::default();
        environment.add_provider(&builtin::compilers(&cx.files, language)?.map_err(refusal)?)?;
        let flags = compile_flags(provider).collect::<Vec<_>>().join(" ");
        let sources: Vec<_> = provider.sources.iter().enumerate().collect();
        let objects = cx.scope.map(&sources, usize::MAX, |&(index, source)| {
            let compiler = if is_c(source) { "$CK_CC" } else { "$CK_CXX" };
            let path = format!("{}/{source}", provider.home());
            let (given, file) = (&provider.source_flags, quoted(&format!("../../{path}")));
            let flags = format!("-c -O2 -fPIC {flags} {given} {}", without_sandbox_path());
            let line = format!("{compiler} {flags} {file} -o {index}.o");
            Stage::new(cx, Kind::Build, &path, (&tree, &folder), &environment, line)?.demand(cx)
        })?;

        let mut tree = Tree::default();
        objects.iter().for_each(|(_, done)| tree.apply(&done.changes));
        let name = format!("lib{}.a", provider.library);
        let line = format!("ZERO_AR_DATE=1 ar rcs {name} *.o");
        let mut stage = Stage::new(cx, Kind::Post, &name, (&tree, &folder), &environment, line)?;
        stage.action.after.extend(objects.iter().map(|(digest, _)| *digest));
        let (digest, archive) = stage.demand(cx)?;
        self.tree.apply(&archive.changes);
        self.latest.push(digest);
        Ok(())
    }
}
