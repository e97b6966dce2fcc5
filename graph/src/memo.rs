//! Memos: what the last attempt at each target read and published. A project may have 100,000, so
//! each stays encoded, and decoding one copies nothing.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::ops::Range;

use graphrun_cache::Digest;
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;

use crate::FactId;

/// The last attempt to make one target.
#[derive(Clone, Serialize, Deserialize)]
pub struct Memo<'a> {
    /// The target's name.
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    /// One digest of all the published files. It and the name come first, since they are read by themselves.
    pub product: Digest,
    /// The file that defined the target.
    #[serde(borrow)]
    pub origin: Cow<'a, str>,
    /// A digest of everything that the target depended on besides its inputs and needs. It is
    /// `None` if the target failed.
    pub setting: Option<Digest>,
    /// A digest of the manifest's files, if the target has published their digests.
    pub manifests: Option<Digest>,
    /// The targets that it needed, each with the `product` that it had then.
    #[serde(borrow)]
    pub needs: List<'a, (String, Digest)>,
    /// The files and variables that the target read.
    #[serde(borrow)]
    pub inputs: List<'a, FactId>,
    /// The files that the target published.
    #[serde(borrow)]
    pub outputs: List<'a, FactId>,
    /// How many nodes of each kind the target has.
    pub nodes: [u32; crate::Kind::ALL.len()],
    /// The target's summary, as it is shown to the user.
    #[serde(borrow)]
    pub summary: Cow<'a, str>,
    /// The target's [`History`](crate::History), encoded.
    #[serde(borrow, with = "serde_bytes")]
    pub history: Cow<'a, [u8]>,
}

impl<'a> Memo<'a> {
    /// The memo of a target that is not up to date and has published nothing.
    pub fn unfinished(name: &'a str, origin: &'a str) -> Self {
        let (setting, manifests, needs, inputs, outputs, nodes, summary, history) =
            Default::default();
        let (name, origin, product) = (name.into(), origin.into(), Digest::of(""));
        Self {
            name,
            origin,
            setting,
            manifests,
            needs,
            inputs,
            outputs,
            product,
            nodes,
            summary,
            history,
        }
    }

    /// The inputs, and then the outputs.
    pub fn facts(&self) -> impl Iterator<Item = FactId> {
        self.inputs.iter().chain(self.outputs.iter())
    }

    /// The memo in a form that borrows nothing.
    pub fn encode(&self) -> EncodedMemo {
        EncodedMemo(postcard::to_stdvec(self).expect("a memo is plain data"))
    }
}

/// What [`Memo::encode`] gives.
pub struct EncodedMemo(Vec<u8>);

impl EncodedMemo {
    /// The memo again.
    pub fn decode(&self) -> Memo<'_> {
        postcard::from_bytes(&self.0).expect("only `encode` makes these bytes")
    }
}

/// A list whose items are decoded as they are needed.
#[derive(Clone, Serialize, Deserialize)]
pub struct List<'a, T>(#[serde(borrow, with = "serde_bytes")] Cow<'a, [u8]>, PhantomData<T>);

impl<T> Default for List<'_, T> {
    fn default() -> Self {
        Self(Cow::default(), PhantomData)
    }
}

impl<T: DeserializeOwned> List<'_, T> {
    /// The items in their order.
    pub fn iter(&self) -> impl Iterator<Item = T> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let item;
            (item, rest) = postcard::take_from_bytes(rest).ok()?;
            Some(item)
        })
    }
}

impl<T: Serialize> FromIterator<T> for List<'_, T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let add =
            |bytes, item: T| postcard::to_extend(&item, bytes).expect("an item is plain data");
        Self(items.into_iter().fold(Vec::new(), add).into(), PhantomData)
    }
}

/// The memos by their targets' names, in the order in which the targets were first attempted.
#[derive(Default)]
pub struct Memos {
    /// Each holds encoded memos, each after its length.
    buffers: Vec<Vec<u8>>,
    places: IndexMap<Box<str>, (usize, Range<usize>), foldhash::fast::RandomState>,
    /// The buffers from this one on are not in the log.
    saved: usize,
    has_removals: bool,
}

impl Memos {
    /// The memo of a target.
    pub fn get(&self, name: &str) -> Option<Memo<'_>> {
        self.decode(self.places.get(name)?)
    }

    /// The `product` of a target's memo.
    pub fn product(&self, name: &str) -> Option<Digest> {
        let (buffer, range) = self.places.get(name)?;
        postcard::from_bytes::<(&Bytes, Digest)>(&self.buffers[*buffer][range.clone()])
            .ok()
            .map(|(_, product)| product)
    }

    /// All the memos.
    pub fn iter(&self) -> impl Iterator<Item = Memo<'_>> {
        self.places.values().filter_map(|place| self.decode(place))
    }

    fn decode(&self, (buffer, range): &(usize, Range<usize>)) -> Option<Memo<'_>> {
        postcard::from_bytes(&self.buffers[*buffer][range.clone()]).ok()
    }

    /// Adds a memo, in place of any earlier one of its target.
    pub fn insert(&mut self, memo: EncodedMemo) {
        self.add(postcard::to_stdvec(Bytes::new(&memo.0)).expect("bytes are plain data"));
    }

    /// Forgets the memos that `keep` refuses.
    pub fn retain(&mut self, keep: impl Fn(&Memo) -> bool) {
        let mut places = std::mem::take(&mut self.places);
        let count = places.len();
        places.retain(|_, place| self.decode(place).is_some_and(|memo| keep(&memo)));
        self.has_removals |= places.len() < count;
        self.places = places;
    }

    fn add(&mut self, bytes: Vec<u8>) {
        let mut start = 0;
        // This is a little more room than most memos need.
        self.places.reserve(bytes.len() / 256);
        while let Ok((memo, rest)) = postcard::take_from_bytes::<&Bytes>(&bytes[start..])
            && let Ok(name) = postcard::from_bytes::<&str>(memo)
        {
            let end = bytes.len() - rest.len();
            self.places.insert(name.into(), (self.buffers.len(), end - memo.len()..end));
            start = end;
        }
        self.buffers.push(bytes);
    }

    /// Adds what [`Memos::unsaved`] gave in an earlier run.
    pub(crate) fn add_saved(&mut self, bytes: Vec<u8>) {
        self.add(bytes);
        self.saved = self.buffers.len();
    }

    /// The memos that the log lacks. Returns `None` if the log has some that were forgotten.
    pub(crate) fn unsaved(&self) -> Option<Vec<u8>> {
        (!self.has_removals).then(|| self.buffers[self.saved..].concat())
    }
}

/// Encodes memos as [`Memos::add_saved`] takes them.
pub(crate) fn encode_all<'a>(memos: impl Iterator<Item = Memo<'a>>) -> postcard::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for memo in memos {
        postcard::to_io(Bytes::new(&memo.encode().0), &mut bytes)?;
    }
    Ok(bytes)
}
