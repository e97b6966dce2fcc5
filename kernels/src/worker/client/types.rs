//! Runs type probes in a worker.

use super::handle::Worker;
use crate::backend::opencl::type_probe::{self, BYTES_FOR_TYPE, ENTRY, Question};
use crate::model::element::Element;
use crate::model::fault::{DeviceError, Status};
use crate::model::job::Job;
use crate::model::program::Program;
use crate::model::type_layout::DeclaredType;

impl Worker {
    /// Asks the compiler what these names of types stand for in a program. None of the program's
    /// own kernels is launched.
    pub fn describe_types(
        &mut self,
        program: &Program,
        names: &[String],
    ) -> Result<Vec<DeclaredType>, DeviceError> {
        if let Some(types) = self.probe(program, names, Question::Layout)? {
            return Ok(types);
        }
        // Some type is not plain data, and only asking about each alone tells which.
        if let [_] = names {
            let types = self.probe(program, names, Question::Opaque)?;
            return Ok(types.unwrap_or_else(|| vec![DeclaredType::Unknown]));
        }
        let each = names.chunks(1).map(|name| self.describe_types(program, name));
        Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
    }

    /// Returns `None` if the probe does not compile.
    fn probe(
        &mut self,
        program: &Program,
        names: &[String],
        question: Question,
    ) -> Result<Option<Vec<DeclaredType>>, DeviceError> {
        let probe = type_probe::program(program, names, question);
        let name = graphrun_cache::Digest::of(probe.text()?);
        match self.build(name, &probe) {
            Err(DeviceError::Variant(fault)) if fault.status == Status::Compile => return Ok(None),
            built => built?,
        };
        self.launch(&Job::of_probe(name, ENTRY, Element::U8, names.len() * BYTES_FOR_TYPE))?;
        let output = self.output("out")?;
        let answers = output.chunks(BYTES_FOR_TYPE);
        Ok(Some(answers.map(|answer| type_probe::answer(answer, question)).collect()))
    }
}
