//! A program to compile, and what compiling it gives.

use std::sync::Arc;

use graphrun_cache::Digest;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::fault::{Fault, Status};
use super::language::Language;
use super::options::extract_quoted_defines;
use super::signature::Signature;
use super::source::Source;

/// A source with the options and defines of one variant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Program {
    /// The main file and its headers.
    pub source: Arc<Source>,
    /// The compiler's options, in order.
    pub options: Vec<String>,
    /// Macros and their values.
    pub defines: Vec<(String, String)>,
    /// The source's language.
    pub language: Language,
    /// In CUDA, the kernels that are launched. Templates are instantiated only if they are named.
    pub entries: Vec<String>,
    /// In CUDA, the variables that the host fills.
    pub variables: Vec<String>,
}

impl Program {
    /// A program with options as a user wrote them. A `-D` with quotes that drivers would read in
    /// different ways becomes one of the defines.
    pub fn new(source: Arc<Source>, options: Vec<String>, defines: Vec<(String, String)>) -> Self {
        let (options, quoted) = extract_quoted_defines(&options);
        let (defines, (language, entries, variables)) =
            ([quoted, defines].concat(), Default::default());
        Self { source, options, defines, language, entries, variables }
    }

    /// One of graphrun's own small programs, which has one kernel and includes nothing.
    pub fn of_text(entry: &str, text: &str, language: Language) -> Self {
        let source = Arc::new(Source::of_text(entry, text));
        let mut program = Self { language, ..Self::new(source, Vec::new(), Vec::new()) };
        program.require_entry(entry);
        program
    }

    /// Whether the source is Python, in which only a Triton function can be a kernel.
    pub fn is_triton(&self) -> bool {
        self.language == Language::Cuda && self.source.is_python()
    }

    /// Notes that a kernel will be launched, if the language's compiler needs to know.
    pub fn require_entry(&mut self, entry: &str) {
        if self.language.features().names_entries
            && !self.entries.iter().any(|known| known == entry)
        {
            self.entries.push(entry.into());
        }
    }

    /// A digest of the exact text, like the key of a build, but without the device and the files'
    /// names. A pack is indexed by it, so that it serves an application whose files lie elsewhere.
    pub(crate) fn fingerprint(&self) -> Digest {
        let texts: Vec<_> = self.source.files().iter().map(|(_, digest)| digest).collect();
        let mut defines: Vec<_> = self.defines.iter().collect();
        defines.sort_by_key(|(name, _)| name);
        let digest = Digest::of_value(&(texts, self.source.resolution(), &self.options, defines));
        match self.language.features().names_entries {
            false => digest,
            true => Digest::of_value(&(digest, &self.entries, &self.variables)),
        }
    }

    /// The text that the driver compiles. The defines go here and not in the options, so a space or
    /// a quote in a value needs no escaping.
    pub(crate) fn text(&self) -> Result<String, Fault> {
        // A driver may cache programs by this text alone, so an edit to a header must change it.
        let headers = Digest::of_value(&self.source.staged);
        let (defines, main) = (self.define_lines(), &self.source.main);
        let text = format!(
            "#define GRAPHRUN_HEADERS_{headers:.32}\n#line 1 \"<defines>\"\n{defines}{main}"
        );
        let has_nul =
            self.options.iter().chain(&self.entries).chain([&text]).any(|text| text.contains('\0'));
        match has_nul {
            true => {
                Err(Fault::new(Status::Compile, "the source or an option holds a NUL character"))
            }
            false => Ok(text),
        }
    }

    /// The defines as directives.
    pub fn define_lines(&self) -> String {
        let line =
            |(name, value): &(_, String)| format!("#define {name} {}\n", value.replace('\n', " "));
        self.defines.iter().map(line).collect()
    }
}

/// A compiled program, for one device and driver. Only the back end that made its two parts knows
/// what they hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binary(pub(crate) [ByteBuf; 2]);

impl Binary {
    /// The bytes that the store keeps.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a binary is plain data")
    }

    /// Reads what [`Binary::to_bytes`] wrote. Check the bytes against a digest first, because
    /// damaged code crashes drivers.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// A successful compilation.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Built {
    /// The compiled code.
    pub binary: Binary,
    /// The compiler's warnings.
    pub log: String,
    /// The program's kernels. Drivers describe them only after a build from source, so the
    /// description is stored with the binary.
    pub kernels: Vec<Signature>,
}
