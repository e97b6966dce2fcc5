//! Random data, which can be drawn again for the audit.

use std::sync::Arc;

use graphrun_cache::Digest;
use graphrun_kernels::Element;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::data::Data;
use super::draw::{Draw, Numbers, OpenInput, RANDOM_INTEGER_LIMIT};
use crate::input::Array;

fn generator(seed: &str) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::from_seed(*Digest::of(seed).as_bytes())
}

impl Data {
    /// What `"random"` gives: floats in [-1, 1), or integers from 0 to 127. The audit takes it for
    /// any data. Each argument name gets its own sequence.
    pub fn random(element: Element, count: usize, seed: i64, name: &str) -> Arc<Self> {
        let input = OpenInput { name: name.into(), element };
        let (name, open) = (name.to_owned(), vec![input]);
        let make = move |draw: Option<&Draw>| {
            let mut ranges = draw.iter().flat_map(|draw| &draw.ranges);
            let range = ranges.find(|range| range.input.name == name);
            let seed = seed.wrapping_add(draw.map_or(0, |draw| draw.seed_offset));
            match range.map(|range| range.numbers) {
                Some(Numbers::Uniform(bounds)) => {
                    Self::uniform(element, count, bounds, seed, &name)
                }
                Some(Numbers::Few) => {
                    Self::generated("few", element, count, 1.0, || (0..).map(Numbers::few))
                }
                None => Self::usual_random(element, count, &format!("random {seed} {name}")),
            }
        };
        make(None).redrawn_by(open, move |draw| make(Some(draw)).nudged_for(draw))
    }

    /// Random data of a kind that the user has declared. `make` gets what to add to its seed.
    pub fn seeded(make: impl Fn(i64) -> Arc<Self> + Send + Sync + 'static) -> Arc<Self> {
        make(0).redrawn_by(Vec::new(), move |draw| make(draw.seed_offset).nudged_for(draw))
    }

    fn usual_random(element: Element, count: usize, recipe: &str) -> Arc<Self> {
        let magnitude = if element.is_float() { 1.0 } else { RANDOM_INTEGER_LIMIT.into() };
        Self::drawn(recipe, recipe, element, count, magnitude, move |random| {
            match element.is_float() {
                true => 2.0 * random.random::<f64>() - 1.0,
                false => (random.random::<u32>() % RANDOM_INTEGER_LIMIT).into(),
            }
        })
    }

    /// Numbers from the first bound up to, but not including, the second.
    pub fn uniform(
        element: Element,
        count: usize,
        [low, high]: [f64; 2],
        seed: i64,
        name: &str,
    ) -> Arc<Self> {
        let recipe = format!("uniform {low:?} {high:?} {seed} {name}");
        // A float has too few digits to reach every 64-bit integer.
        if !element.is_float() && high - low == 2f64.powi(64) {
            let id = Digest::of_value(&("random bits", &recipe, element, count));
            return Self::made(id, f64::MAX, move |cx| {
                let (_busy, mut bytes) = (cx.busy()?, vec![0; count * element.size()]);
                generator(&recipe).fill(&mut bytes[..]);
                Ok(Array { element: element.into(), shape: vec![count], bytes })
            });
        }
        let most = element.integer_range().map_or(f64::MAX, |(_, most)| most as f64);
        Self::drawn(&recipe, &recipe, element, count, high.max(-low), move |random| {
            // The recipe stands for every second number of the generator.
            let [u, _]: [f64; 2] = [random.random(), random.random()];
            let number = low + (high - low) * u;
            if element.is_float() { number } else { number.floor().min(most) }
        })
    }

    /// Like [`Self::generated`], for numbers that `draw` takes from a generator with this seed.
    pub fn drawn(
        recipe: &str,
        seed: &str,
        element: Element,
        count: usize,
        magnitude: f64,
        draw: impl Fn(&mut Xoshiro256PlusPlus) -> f64 + Copy + Send + Sync + 'static,
    ) -> Arc<Self> {
        let random = generator(seed);
        Self::generated(recipe, element, count, magnitude, move || {
            let mut random = random.clone();
            std::iter::repeat_with(move || draw(&mut random))
        })
    }

    /// If the draw asks for it, changes the last bits of each float at random. The last bit of a 16-bit
    /// float is far more than a kernel's own rounding, so the first nudge leaves it alone.
    fn nudged_for(self: Arc<Self>, &Draw { nudge, .. }: &Draw) -> Arc<Self> {
        if nudge == 0 {
            return self;
        }
        Self::made(Digest::of_value(&("nudged 2", self.id(), nudge)), self.magnitude(), move |cx| {
            let mut array = Array::clone(&*self.load(cx)?);
            let mut random = generator(&format!("nudge {nudge} {}", self.id()));
            let bits = match array.element.as_number() {
                Some(Element::F32 | Element::F64) => 3,
                Some(Element::F16 | Element::BF16) if nudge > 1 => 1,
                _ => 0,
            };
            // A zero is exact, so an answer may depend on it.
            let numbers = array.bytes.chunks_exact_mut(array.element.size());
            for number in numbers.filter(|number| number.iter().any(|byte| *byte != 0)) {
                number[0] ^= random.random::<u8>() & bits;
            }
            Ok(array)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use graphrun_kernels::Scalar;

    use super::*;

    #[test]
    fn every_part_of_a_recipe_is_in_its_name() {
        let usual = Data::random(Element::F32, 4, 0, "x");
        let mut all = vec![
            Data::random(Element::F64, 4, 0, "x"),
            Data::random(Element::F32, 5, 0, "x"),
            Data::random(Element::F32, 4, 7, "x"),
            Data::random(Element::F32, 4, 0, "y"),
            Data::repeated(Scalar::new(Element::F32, 0.0), 4),
            Data::repeated(Scalar::new(Element::F32, -0.0), 4),
        ];
        for draw in Draw::all(usual.open_inputs(), false) {
            all.extend([usual.redrawn(&draw), usual.redrawn(&Draw { nudge: 1, ..draw })]);
        }
        all.push(usual);
        assert_eq!(HashSet::<_>::from_iter(all.iter().map(|data| data.id())).len(), all.len());
    }

    #[test]
    fn only_an_open_input_leaves_its_range() {
        let declared = Data::seeded(|seed| Data::uniform(Element::F32, 4, [1.0, 2.0], seed, "x"));
        for draw in Draw::all(Data::random(Element::F32, 4, 0, "x").open_inputs(), false) {
            assert_eq!(declared.redrawn(&draw).id() == declared.id(), draw.is_wide(), "{draw:?}");
        }
    }
}
