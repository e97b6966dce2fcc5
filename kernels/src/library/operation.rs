//! What every bundled operation provides.

use std::collections::BTreeMap;

use graphrun_tune::Term;

use crate::model::argument::{Access, Buffer, Layout};
use crate::model::device::Device;
use crate::model::element::Element;
use crate::model::job::Launch;
use crate::model::steps::{LaunchTerms, size};
use crate::model::tolerance::Tolerance;

/// The values of an operation's tuning parameters. A parameter that is absent takes its default.
pub type Params = BTreeMap<String, i64>;

pub(super) const USUAL_ERROR_SHARE: f64 = 1.0 / 1024.0;

/// One problem of a bundled operation, such as a GEMM of given sizes and types.
pub trait Operation: Send + Sync {
    /// The problem in words. Problems with equal descriptions have equal references on equal inputs.
    fn describe(&self) -> String;

    /// The inputs, then the one output.
    fn operands(&self) -> Vec<Operand>;

    /// The variants that suit a device.
    fn tuning(&self, device: &Device) -> Tuning;

    /// Says how a variant is built and launched, or why it cannot run on this device.
    fn plan(&self, device: &Device, params: &Params) -> Result<Plan, String>;

    /// Every `step`-th element of the right answer in row-major order, as bytes of the returned type.
    /// `inputs` holds the whole buffer of each operand that is read, in order.
    fn reference(&self, inputs: &[&[u8]], step: usize) -> (Element, Vec<u8>);

    /// The rounding error to allow, given the largest finite magnitude in each input.
    fn tolerance(&self, magnitudes: &[f64]) -> Tolerance;

    /// The largest inputs may be outliers. So the absolute part of the tolerance is also limited to
    /// this share of the answer's largest element.
    fn most_error_share(&self) -> f64 {
        USUAL_ERROR_SHARE
    }

    /// The name of the operation's rate, such as `GFLOP/s`, and its value for a time of one second.
    fn rate(&self) -> (&'static str, f64);
}

/// An input or output array of an operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Operand {
    /// The buffer's name in a plan's launches.
    pub name: &'static str,
    /// The type of the elements.
    pub element: Element,
    /// Where the elements lie in the buffer.
    pub layout: Layout,
    /// Whether the operation reads or writes the array.
    pub access: Access,
}

/// A tuning space.
#[derive(Clone, Debug, Default)]
pub struct Tuning {
    /// Each parameter and its values.
    pub params: Vec<(&'static str, Vec<i64>)>,
    /// Conditions on the parameters, in Python's syntax.
    pub constraints: Vec<String>,
    /// The space's points, where a list is simpler than constraints. `params` then only names them.
    pub points: Vec<Params>,
    /// Points of the space to try first, the most promising first.
    pub starts: Vec<Params>,
    /// How many evaluations a search gets unless the user says otherwise.
    pub budget: usize,
}

/// Everything needed to run one variant. Its numbers are constants, unless the problem's are traced.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    /// The name of the bundled source file.
    pub source: &'static str,
    /// The macros that select the variant. None of them holds a problem size, so one build serves
    /// every size.
    pub defines: Vec<(String, String)>,
    /// The name, type and length of each scratch buffer.
    pub scratch: Vec<(&'static str, Element, Term)>,
    /// The name and length of each buffer of 32-bit counters, which start at zero.
    pub counters: Vec<(&'static str, Term)>,
    /// The source and the macros of a second program, for the launches that name it.
    pub helper: Option<(&'static str, Vec<(String, String)>)>,
    /// The launches, in order. All of them are timed.
    pub launches: Vec<LaunchTerms>,
}

impl Plan {
    pub(super) fn new(source: &'static str, defines: Vec<(String, String)>) -> Self {
        Self {
            source,
            defines,
            scratch: Vec::new(),
            counters: Vec::new(),
            helper: None,
            launches: Vec::new(),
        }
    }

    /// Lets each kernel start while the one before it ends, or forbids that.
    pub(super) fn starting_early(mut self, starts_early: bool) -> Self {
        self.launches.iter_mut().for_each(|launch| launch.starts_early = starts_early);
        self
    }

    /// The plan's own buffers and its launches, for a problem of plain sizes. The counters have
    /// [`Access::In`], and no content yet.
    pub fn evaluated(&self) -> Result<(Vec<Buffer>, Vec<Launch>), String> {
        let scratch =
            self.scratch.iter().map(|(name, of, length)| (name, *of, length, Access::Scratch));
        let counters =
            self.counters.iter().map(|(name, length)| (name, Element::U32, length, Access::In));
        let buffers = scratch.chain(counters).map(|(name, element, length, access)| {
            Some(Buffer::new(name, element, Layout::dense(&[size(length, &|_| None)?]), access))
        });
        let launches = self.launches.iter().map(|launch| launch.eval(&|_| None));
        let both = buffers.collect::<Option<_>>().zip(launches.collect());
        both.ok_or_else(|| "a size or a factor does not fit the kernel's type for it".into())
    }
}
