//! Chooses one of the arrays in an archive.

use anyhow::{Result, bail};

use crate::input::error::suggestion;

/// How many of an archive's names an error lists.
const MOST_LISTED: usize = 20;

/// PyTorch's files look like archives of arrays, so two readers meet them.
pub(super) const PICKLE_ADVICE: &str = "it is a PyTorch file or a pickle, which only Python can read; \
    load it there, and save the tensor with `numpy.save(\"x.npy\", tensor.detach().cpu().numpy())` \
    or `safetensors.torch.save_file({\"x\": tensor.contiguous()}, \"x.safetensors\")`";

/// Which array to take from a file that may hold several.
pub struct Member<'a> {
    /// The value of the key `member`.
    pub given: Option<&'a str>,
    /// Without that key, a file gives its only array, or the one of this name.
    pub default: &'a str,
    /// The keys that the user could add, which an error may therefore name.
    pub keys: &'a [&'a str],
}

impl Member<'_> {
    pub(super) fn position(&self, names: &[&str]) -> Result<usize> {
        let name = self.given.unwrap_or(self.default);
        let only = (names.len() == 1 && self.given.is_none()).then_some(0);
        if let Some(position) = names.iter().position(|other| *other == name).or(only) {
            return Ok(position);
        }
        let more = if names.len() > MOST_LISTED { ", ..." } else { "" };
        let listed = names[..names.len().min(MOST_LISTED)].join(", ") + more;
        let hint = self.given.map(|name| suggestion(name, names.iter().copied()));
        match self.keys.contains(&"member") {
            _ if names.is_empty() => bail!("it holds no array"),
            true => bail!(
                "it has no array `{name}`; set `member` to one of: {listed}{}",
                hint.unwrap_or_default()
            ),
            false => bail!("it has {listed}; save the array as `{name}`, or in a file of its own"),
        }
    }
}
