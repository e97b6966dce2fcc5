//! A space holds the points that filtering its cross product would leave, in the same order.

use graphrun_tune::{Expr, Space, Value};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::space;

fn points(space: &Space) -> Vec<Vec<Value>> {
    (0..space.len()).map(|index| space.point(index)).collect()
}

#[test]
fn random_spaces_agree_with_filtering() {
    const FORMS: [&str; 9] = [
        "X * Y <= 8",
        "X == 0 or Y % X == 0",
        "X + Y + Z != 5",
        "1 <= X * Y * Z < 20",
        "X in (1, 2) and Y != Z",
        "Y // X > 0",
        "(X if Y > 1 else Z) < 3",
        "sum(i * X for i in range(Y)) < 6 + Z",
        "X > 0",
    ];
    let names = ["a", "b", "c", "d", "e"];
    let params: Vec<_> = names
        .into_iter()
        .zip(["range(4)", "[4, 2, 1]", "[2]", "range(3)", "[1, 3, 0, 8, -2, 6]"])
        .collect();
    let all = points(&space(&params, &[]).unwrap());
    assert_eq!(all.len(), 216);
    let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in 0..500 {
        let texts: Vec<String> = (0..random.random_range(1..4))
            .map(|_| {
                let form = FORMS.choose(&mut random).unwrap().to_string();
                ["X", "Y", "Z"]
                    .iter()
                    .fold(form, |text, hole| text.replace(hole, names.choose(&mut random).unwrap()))
            })
            .collect();
        let constraints: Vec<_> = texts.iter().map(|text| Expr::parse(text).unwrap()).collect();
        let mut undefined = false;
        let mut expected = all.clone();
        expected.retain(|point| {
            let lookup = |name: &str| Some(point[names.iter().position(|n| *n == name)?].clone());
            let results: Vec<_> = constraints.iter().map(|expr| expr.eval(&lookup)).collect();
            let kept = results.iter().flatten().all(Value::is_true);
            undefined |= kept && results.iter().any(Result::is_err);
            kept
        });
        let built = space(&params, &texts.iter().map(String::as_str).collect::<Vec<_>>());
        assert_eq!(built.is_err(), undefined, "{texts:?}");
        let Ok(built) = built else { continue };
        assert_eq!(points(&built), expected, "{texts:?}");
        for point in &all {
            let position = expected.iter().position(|valid| valid == point);
            assert_eq!(built.position(point), position.map(|at| at as u64), "{texts:?}");
        }
    }
}

#[test]
fn huge_spaces_are_counted_without_being_listed() {
    let names: Vec<_> = (0..12).map(|i| format!("p{i}")).collect();
    let params: Vec<_> = names.iter().map(|name| (name.as_str(), "range(1, 21)")).collect();
    let free = space(&params, &["p0 < p11"]).unwrap();
    assert_eq!((free.permutations(), free.len()), (20u128.pow(12), 190 * 20u64.pow(10)));
    assert_eq!(free.position(&free.point(free.len() / 3)), Some(free.len() / 3));
    // The valid points are twelve ones, and each way to raise their sum by one or two.
    let linked = space(&params, &[&format!("{} <= 14", names.join(" + "))]).unwrap();
    assert_eq!(linked.len(), 1 + 12 + 78);
}

#[test]
fn ten_million_points_that_do_not_merge_are_counted() {
    let params = ["a", "b", "c", "d"].map(|name| (name, "range(1, 57)"));
    let space = space(&params, &["(a * b + c * d) % 7 != a % 5", "a * d != b * c"]).unwrap();
    let all = (0..56i32.pow(4))
        .map(|index| [1, 56, 56 * 56, 56 * 56 * 56].map(|unit| 1 + index / unit % 56));
    let valid = all.filter(|[a, b, c, d]| (a * b + c * d) % 7 != a % 5 && a * d != b * c);
    assert_eq!(space.len(), valid.count() as u64);
}

#[test]
fn what_is_too_large_to_count_is_refused() {
    let names: Vec<_> = (0..257).map(|i| format!("p{i}")).collect();
    let refusal = |count: usize, values, constraints: &[&str]| {
        let params: Vec<_> = names[..count].iter().map(|name| (name.as_str(), values)).collect();
        space(&params, constraints).unwrap_err().to_string()
    };
    assert!(refusal(257, "[1]", &[]).contains("the limit is 256"));
    assert!(refusal(65, "[1, 2]", &[]).contains("2^64"));
    assert!(refusal(129, "[1, 2]", &[]).contains("2^128"));
    let endless = "len('x' * 900000 + p0 + p1 + p2) > 0";
    assert!(refusal(3, "['a' * i for i in range(99)]", &[endless]).contains("steps"));
}

#[test]
fn a_guard_prevents_a_false_error_and_its_absence_names_the_point() {
    let params = [("A", "range(5)"), ("B", "range(3)")];
    assert_eq!(space(&params, &["A * B > 0", "n % A == 0"]).unwrap().len(), 8);
    let error = space(&params, &["B > 0", "n % A == 0"]).unwrap_err();
    assert_eq!(error.to_string(), "constraint `n % A == 0` with A = 0: division by zero");
    assert_eq!((error.constraint(), error.span()), (Some(1), Some(0..5)));
}

#[test]
fn edges_of_the_definition() {
    assert_eq!(points(&space(&[], &[]).unwrap()), [[]]);
    assert!(space(&[], &["n < 0"]).unwrap().is_empty());
    assert_eq!(space(&[("A", "[2, 1, 2]")], &[]).unwrap().permutations(), 2);
    let refusal =
        |params: &[_], constraints: &[_]| space(params, constraints).unwrap_err().to_string();
    assert!(refusal(&[("TILE", "[1]")], &["TIEL > 0"]).contains("did you mean `TILE`"));
    assert!(refusal(&[("A", "[]")], &[]).contains("no values"));
    assert!(refusal(&[("A", "[1]"), ("A", "[2]")], &[]).contains("twice"));
}

#[test]
fn listed_points_make_the_space_that_their_constraints_would() {
    let declared =
        space(&[("A", "range(4)"), ("B", "['x', 'y']")], &["A != 2 or B == 'y'"]).unwrap();
    let mut rows = points(&declared);
    rows.reverse();
    rows.push(rows[0].clone());
    let listed = Space::from_points(&["A".into(), "B".into()], &rows).unwrap();
    assert_eq!(points(&listed), points(&declared));
}
