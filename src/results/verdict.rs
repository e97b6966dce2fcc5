//! The one verdict on a winner that every output of graphrun shows.

use super::audit::{AuditReport, Extent};
use super::text::{counted, listed};
use super::trials::Best;

impl Best {
    /// Whether the winner is validated, and its [verdict](Self::verdict) names no gap.
    pub fn is_beyond_doubt(&self) -> bool {
        let AuditReport { limits, time_doubt, .. } = &self.audit;
        self.checked && self.unchecked.is_empty() && limits.is_empty() && time_doubt.is_none()
    }

    /// How far the winner can be trusted, as in `validated on 10 inputs`.
    pub fn verdict(&self) -> String {
        let AuditReport { extent, inputs, limits, time_doubt, .. } = &self.audit;
        let mut verdict = match (self.checked, self.audit.weaknesses.is_empty()) {
            (false, true) => "not validated".into(),
            (false, false) => "weakly checked".into(),
            (true, _) => {
                let except = listed(" except for ", &self.unchecked, "");
                format!("validated on {}{except}", counted((*inputs).max(1), "input"))
            }
        };
        verdict += &listed(", but fails ", &Vec::from_iter(limits.keys().cloned()), "");
        verdict += match extent {
            Extent::CutShort => ", audit cut short",
            Extent::Off if self.checked => ", not audited",
            _ => "",
        };
        verdict + if time_doubt.is_some() { ", time in doubt" } else { "" }
    }
}
