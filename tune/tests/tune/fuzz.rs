//! No text makes an expression or a space panic or hang.
//!
//! With `GRAPHRUN_FUZZ_SECONDS`, each test goes on with further seeds for that long.

use std::time::{Duration, Instant};

use graphrun_tune::{Expr, Value};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Random;

use crate::expressions::PYTHON;
use crate::{eval, space};

/// Runs `check` on texts from `generate`. At least one text in fifty must be valid.
fn fuzz(cases: u64, generate: impl Fn(&mut Random) -> String, check: fn(&str) -> bool) {
    let seconds = std::env::var("GRAPHRUN_FUZZ_SECONDS").map_or(0, |text| text.parse().unwrap());
    let end = Instant::now() + Duration::from_secs(seconds);
    let (mut seed, mut valid) = (0, 0);
    while seed < cases || Instant::now() < end {
        let text = generate(&mut Random::seed_from_u64(seed));
        let outcome = std::panic::catch_unwind(|| check(&text));
        valid += u64::from(outcome.unwrap_or_else(|_| panic!("seed {seed}: {text}")));
        seed += 1;
    }
    println!("{seed} cases, {valid} valid");
    assert!(valid > seed / 50);
}

/// Checks that a value reads back from its `repr`, and that an error points into the text.
fn evaluates(text: &str) -> bool {
    let result = eval(text);
    match &result {
        // Infinity, the least integer and very long lists have no literal.
        Ok(value) => assert!(eval(&value.repr()).ok().is_none_or(|again| again == *value)),
        Err(error) => assert!(text.get(error.span().unwrap()).is_some()),
    }
    result.is_ok()
}

fn mutant(random: &mut Random) -> String {
    const PIECES: &str =
        "( ) [ ] , ** // % << - ~ . ' \\ é 0 1e 9223372036854775807 n i for in if else not";
    let mut text = PYTHON.choose(random).unwrap().0.to_owned();
    for _ in 0..random.random_range(1..4) {
        let start = text.floor_char_boundary(random.random_range(0..=text.len()));
        let end = text.floor_char_boundary(start + random.random_range(0..3));
        let piece = if random.random_bool(0.2) {
            PYTHON.choose(random).unwrap().0
        } else {
            pick(PIECES, ' ', random)
        };
        text.replace_range(start..end, piece);
    }
    text
}

/// A well-formed expression, whose leaves are the `names` and values at the edges of their types.
fn grown(names: &str, depth: u32, random: &mut Random) -> String {
    const LEAVES: &str = "0 1 2 3 -1 7 64 9223372036854775807 (-9223372036854775807-1) 0.5 -0.0 1e308 1e999 5e-324 True '' 'é1' []";
    const FORMS: &str = "@ + @;@ - @;@ * @;@ / @;@ // @;@ % @;@ ** @;@ << @;@ >> @;@ & @;@ ^ @;-@;~@;\
        (@);(not @);(@ < @ <= @);(@ == @);(@ in [@, @]);(@ and @);(@ or @);(@ if @ else @);[@, @];[@, @][@];\
        [@ for n in range(@) if @];range(@, @, @);sum([@, @]);prod([@, @]);min(@, @);max([@]);round(@);\
        round(@, @);int(@);float(@);abs(@);ceil(@);gcd(@, @);len(@);log2(@);sqrt(@);math.pow(@, @)";
    if depth == 0 || random.random_bool(0.2) {
        return pick(if random.random_bool(0.5) { names } else { LEAVES }, ' ', random).into();
    }
    let mut parts = pick(FORMS, ';', random).split('@');
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |text, part| text + &grown(names, depth - 1, random) + part)
}

fn pick<'a>(choices: &'a str, separator: char, random: &mut Random) -> &'a str {
    choices.split(separator).collect::<Vec<_>>().choose(random).unwrap()
}

#[test]
fn mutated_text() {
    fuzz(20_000, mutant, evaluates);
}

#[test]
fn well_formed_text() {
    fuzz(20_000, |random| grown("n", 4, random), evaluates);
}

#[test]
fn constraints_keep_the_points_at_which_they_are_true() {
    const PARAMS: [(&str, &str); 3] =
        [("a", "[0, 1, 5]"), ("b", "[2, -1.5]"), ("c", "[True, 3, 0, -2, 2 ** 62, 64]")];
    let check = |text: &str| {
        let Ok(kept) = space(&PARAMS, &[text]) else { return false };
        let (all, constraint) = (space(&PARAMS, &[]).unwrap(), Expr::parse(text).unwrap());
        for point in (0..all.len()).map(|index| all.point(index)) {
            let lookup = |name: &str| match PARAMS.iter().position(|param| param.0 == name) {
                Some(position) => Some(point[position].clone()),
                None => crate::constant(name),
            };
            let holds = constraint.eval(&lookup).as_ref().is_ok_and(Value::is_true);
            assert_eq!(kept.position(&point).is_some(), holds, "{point:?}");
        }
        true
    };
    fuzz(5_000, |random| grown("a b c n", 3, random), check);
}
