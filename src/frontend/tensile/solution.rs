//! One permutation as a variant of the library's GEMM, fitted to a device and a problem.

use graphrun_kernels::library::{Contraction, Extent, Gemm, Params};
use graphrun_kernels::{Device, holds};
use graphrun_tune::{Term, Value};

use super::config::Group;
use super::fork::Entry;
use super::globals::Globals;
use super::problem::matrices;
use super::problem_type::ProblemType;
use super::setting::Setting;
use super::shape::{Rejection, Shape, ShapeRequest};
use crate::input::Values;

pub struct Solution<'a> {
    /// The parameters of the library's GEMM.
    pub params: Params,
    kind: &'a ProblemType,
    entries: Vec<&'a Entry>,
    shape: Shape,
    /// The original depth, if it had to be lowered to fit the device.
    halved_from: Option<usize>,
    /// Whether Tensile would need a workspace to split K. MinKForGSU applies only then.
    workspace: bool,
    min_k_for_gsu: Option<usize>,
}

impl<'a> Solution<'a> {
    pub fn resolve(
        entries: Vec<&'a Entry>,
        kind: &'a ProblemType,
        device: &Device,
    ) -> Result<Self, Rejection> {
        let mut params = Params::new();
        let mut set = |name: &str, value| params.insert(name.into(), value);
        for (name, default) in DEFAULTS {
            set(name, default);
        }
        let mut request = ShapeRequest::default();
        let (mut workspace, mut min_k_for_gsu) = (kind.types.compute != kind.types.output, None);
        for entry in &entries {
            match entry.setting {
                Setting::Shape(shaping) => request.set(shaping),
                Setting::Kernel(name, value) => drop(set(name, value)),
                Setting::Workspace(needed) => workspace |= needed,
                Setting::MinKForGsu(k) => min_k_for_gsu = Some(k),
                Setting::Condition(_) | Setting::NoEffect => {}
            }
        }
        let shape = request.resolve(kind.types.inputs[0].size())?;
        let Shape { work_group: [w0, w1, split], thread_tile: [t0, t1], .. } = shape;
        let names = ["WG_M", "WG_N", "LOCAL_SPLIT", "TILE_M", "TILE_N", "VECTOR", "LOAD", "DEPTH"];
        let values = [w0, w1, split, t0, t1, shape.vector, shape.load, shape.depth];
        for (name, value) in names.into_iter().zip(values) {
            set(name, value as i64);
        }
        // The kernel loads at most 8 numbers at once, and Tensile up to 16 bytes.
        set("LOAD", shape.load.min(8) as i64);
        // An automatic pad applies only to an operand that is transposed on its way into local
        // memory.
        for (name, turned) in ["PAD_A", "PAD_B"].into_iter().zip(kind.along_k()) {
            if params[name] == -1 {
                params.insert(name.into(), if turned { shape.vector as i64 } else { 0 });
            }
        }
        // Mappings 0 and 1 both keep the natural order, so they can share one program.
        if params["MAPPING"] == 0 {
            params.insert("MAPPING".into(), 1);
        }
        let mut solution =
            Self { params, kind, entries, shape, halved_from: None, workspace, min_k_for_gsu };
        solution.fit(device);
        Ok(solution)
    }

    /// Halves the depth until the tiles fit the device's local memory. A depth that the config gives
    /// stays, unless the tiles overflow only because graphrun stages narrow numbers in 32 bits.
    fn fit(&mut self, device: &Device) {
        let gemm = Gemm::new(self.kind.types.inputs[0].element(), 0, 0, 0, false, false);
        let split = self.shape.work_group[2];
        let unwidened = gemm.local_memory(&self.params) * gemm.input.size().min(4) as u64 / 4;
        while (self.shape.searched || unwidened <= device.local_memory)
            && self.shape.depth >= 2 * split
            && gemm.local_memory(&self.params) > device.local_memory
        {
            self.halved_from.get_or_insert(self.shape.depth);
            self.shape.depth = self.shape.depth / 2 / split * split;
            self.params.insert("DEPTH".into(), self.shape.depth as i64);
        }
    }

    /// What the solution's `Assert...` parameters test in a problem: each parameter, the quantity
    /// and the test.
    pub fn assertions(&self, problem: &Contraction<impl Extent>) -> Vec<(&Entry, Term, Term)> {
        let of_entry = |entry: &&'a Entry| {
            let tests = if let Setting::Condition(condition) = &entry.setting {
                condition.tests(problem)
            } else {
                Vec::new()
            };
            Vec::from_iter(tests.into_iter().map(|(quantity, test)| (*entry, quantity, test)))
        };
        self.entries.iter().flat_map(of_entry).collect()
    }

    /// The reason why the config's conditions exclude a problem from this solution, if they do.
    pub fn exclusion(&self, problem: &Contraction, globals: &Globals) -> Option<String> {
        match self.assertions(problem).into_iter().find(|(.., test)| !holds(test, &|_| None)) {
            Some((Entry { name, value, .. }, found, _)) => {
                Some(format!("{name} is {value}, and the problem has {found}"))
            }
            None => self.misfit(problem, globals),
        }
    }

    /// The reason why the solution's tiles do not suit a problem, if they do not.
    pub fn misfit(&self, problem: &Contraction<impl Extent>, globals: &Globals) -> Option<String> {
        let product = matrices(problem, self.kind).unwrap_or_else(|| problem.real_product());
        let (Gemm { m, n, k, .. }, depth) = (product, self.shape.depth);
        let [rows, columns] = self.shape.macro_tile();
        let shares = self.params["GLOBAL_SPLIT"] as usize;
        let least = self.min_k_for_gsu.unwrap_or(globals.min_k_for_gsu);
        if self.workspace && shares > 1 && k < (least * shares).into() {
            Some(format!("K is less than MinKForGSU {least} times GlobalSplitU {shares}"))
        } else if self.params["LOOP_TAIL"] == 0 && !k.divides_by(depth) {
            Some(format!("LoopTail is False, and DepthU {depth} does not divide K"))
        } else if self.params["EDGE"] == 0 && !(m.divides_by(rows) && n.divides_by(columns)) {
            Some(format!("EdgeType is None, and tiles of {rows} by {columns} do not fill D"))
        } else {
            None
        }
    }

    /// The values that were chosen for the automatic and searched parameters, under Tensile's
    /// names.
    pub fn resolved(&self) -> Values {
        let number = |number: usize| Value::Int(number as i64);
        let values = [
            ("MacroTile", Vec::from(self.shape.macro_tile().map(number)).into()),
            ("DepthU", number(self.shape.depth)),
            ("VectorWidth", number(self.shape.vector)),
            ("GlobalReadVectorWidth", number(self.shape.load)),
            ("LdsPadA", self.params["PAD_A"].into()),
            ("LdsPadB", self.params["PAD_B"].into()),
            ("LocalSplitU", number(self.shape.work_group[2])),
        ];
        let halved = self.halved_from.map(|depth| ("DepthUHalvedFrom", number(depth)));
        values.into_iter().chain(halved).map(|(name, value)| (name.into(), value)).collect()
    }
}

/// Whether a trial's parameters were resolved into a solution. LocalSplitU shows this, since only
/// [`Solution::resolved`] sets it.
pub fn exists(params: &Values) -> bool {
    params.contains_key("LocalSplitU")
}

/// Names a solution as Tensile does. The name has the problem type, the macro tile and the depth,
/// and then each parameter that varies in the group, shortened to its capitals.
pub fn name(group: &Group, params: &Values) -> String {
    let word = |name: &str, separator: &str| match params.get(name) {
        Some(Value::Bool(flag)) => u8::from(*flag).to_string(),
        value => {
            let text = value.map(Value::to_string).unwrap_or_default().replace('-', "n");
            let parts = text.split(|c: char| !c.is_ascii_alphanumeric());
            Vec::from_iter(parts.filter(|part| !part.is_empty())).join(separator)
        }
    };
    let mut name =
        format!("{}_MT{}x{}", group.kind.name, word("MacroTile", "x"), word("DepthU", ""));
    for key in params.keys().filter(|key| group.fork.varies(key) && *key != "DepthU") {
        name.push('_');
        name.extend(key.chars().filter(|c| c.is_ascii_uppercase() || c.is_ascii_digit()));
        name += &word(key, "_");
    }
    name
}

/// Tensile's defaults for the parameters that pass straight to the kernel.
const DEFAULTS: [(&str, i64); 8] = [
    ("GLOBAL_SPLIT", 1),
    ("PREFETCH_GLOBAL", 1),
    ("PREFETCH_LOCAL", 1),
    ("MAPPING", 8),
    ("PAD_A", -1),
    ("PAD_B", -1),
    ("LOOP_TAIL", 1),
    ("EDGE", 1),
];
