//! Expressions mean what they mean in Python, and bad ones are refused with their place.

use graphrun_tune::{Expr, Value};

use crate::eval;

/// Expressions, each with what CPython prints for it. Tuples are written as lists.
pub const PYTHON: &[(&str, &str)] = &[
    ("1 + 2 * 3 - 4", "3"),
    ("7 / 2", "3.5"),
    ("8 / 2", "4.0"),
    ("-7 // 2", "-4"),
    ("7 // -2", "-4"),
    ("-7 % 3", "2"),
    ("7 % -3", "-2"),
    ("-7.5 % 2", "0.5"),
    ("1 // 0.1", "9.0"),
    ("32 % ((8 * 16) / 32)", "0.0"),
    ("2 ** 3 ** 2", "512"),
    ("-2 ** 2", "-4"),
    ("2 ** -1", "0.5"),
    ("(-1) ** 10000000001", "-1"),
    ("1 << 4 | 3 & 6 ^ 1", "19"),
    ("~5 >> 1", "-3"),
    ("True & False", "False"),
    ("True + True", "2"),
    ("1 < 2 < 2", "False"),
    ("32 <= 8 * n <= 1024", "True"),
    ("1 == 1.0 == True", "True"),
    ("2 ** 53 + 1 == 2.0 ** 53", "False"),
    ("0 or 'x'", "x"),
    ("0 and 1 // 0", "0"),
    ("not 1 == 2", "True"),
    ("3 not in (1, 2) and 'b' in 'abc'", "True"),
    ("1 if n > 20 else 2 if n > 10 else 3", "2"),
    ("'a' + \"b\" * 2", "abb"),
    ("[1, 2] + list(range(32, 96 + 1, 32))", "[1, 2, 32, 64, 96]"),
    ("list(range(5, -5, -4))", "[5, 1, -3]"),
    ("[2 ** i for i in range(4) if i != 1]", "[1, 4, 8]"),
    ("[i * j for i in range(1, 3) for j in range(i)]", "[0, 0, 2]"),
    ("[n for n in range(n // 6)] + [n]", "[0, 1, 12]"),
    ("[[1, 2], [3]][-2][1]", "2"),
    ("[1, 2] < [1, 2, 0]", "True"),
    ("[\"it's\", 1.0, True]", "[\"it's\", 1.0, True]"),
    ("sum(i for i in range(n))", "66"),
    ("any(n % d == 0 for d in (5, 7))", "False"),
    ("all([])", "True"),
    ("max(1, 2.5), min([3, 2]), abs(-2), len('été')", "[2.5, 2, 2, 3]"),
    ("round(2.5), round(3.5), round(2.675, 2), round(1250, -2)", "[2, 4, 2.67, 1200]"),
    ("int(-2.7), int('12'), float(3), bool(2)", "[-2, 12, 3.0, True]"),
    ("math.ceil(n / 5), math.floor(-0.5), math.sqrt(16), math.log2(8)", "[3, -1, 4.0, 3.0]"),
    ("pow(2, 3), math.pow(2, 3), math.gcd(n, 18), math.prod([2, 3])", "[8, 8.0, 6, 6]"),
    ("0x10 + 0b11 + 1_000 + .5", "1019.5"),
    ("1e-5, 1e16, 1e15, 0.0001, 1.5e300", "[1e-05, 1e+16, 1000000000000000.0, 0.0001, 1.5e+300]"),
];

#[test]
fn values_are_pythons() {
    for (text, printed) in PYTHON {
        assert_eq!(eval(text).unwrap().to_string(), *printed, "{text}");
    }
}

#[test]
fn free_names_exclude_functions_and_loop_variables() {
    let expr = Expr::parse("max(i * A for i in range(B)) + A <= device.local_memory").unwrap();
    assert_eq!(expr.names(), ["B", "A", "device.local_memory"]);
}

#[test]
fn a_dotted_name_is_one_name() {
    let text = "device.type == 'gpu' and 'cl_khr_fp16' in device.extensions";
    assert_eq!(eval(text).unwrap(), Value::Bool(true));
    assert_eq!(eval("'cl_khr' in device.extensions").unwrap(), Value::Bool(false));
    let space = crate::space(&[("A", "[1, 2]")], &["A * 32768 <= device.local_memory", text]);
    assert_eq!(space.unwrap().len(), 1);
}

#[test]
fn errors_give_the_cause_and_the_place() {
    for (text, cause, place) in [
        ("n > 1 && n < 4", "write `and`", "&&"),
        ("n || 1", "write `or`", "||"),
        ("!n", "write `not`", "!"),
        ("n = 1", "write `==`", "="),
        ("1 + true", "did you mean `True`", "true"),
        ("1 + maxx(2, 3)", "did you mean `max`", "maxx"),
        ("pow(2)", "takes 2 arguments", "pow(2)"),
        ("1 + n % 0", "division by zero", "n % 0"),
        ("2 ** 63", "64-bit", "2 ** 63"),
        ("1 << 63", "64-bit", "1 << 63"),
        ("1e308 * 10", "finite", "1e308 * 10"),
        ("range(n / 2)", "`//`", "range(n / 2)"),
        ("'a' < 1", "cannot order", "'a' < 1"),
        ("[1][1]", "out of range", "[1][1]"),
        ("é + 010", "leading zero", "010"),
        ("1.0f", "not a number", "1.0f"),
        ("(1 2)", "expected `)`", "2"),
        ("__import__('os')", "unknown function", "__import__"),
        ("", "expected a value", ""),
    ] {
        let error = eval(text).unwrap_err();
        assert!(error.to_string().contains(cause), "{text}: {error}");
        assert_eq!(&text[error.span().unwrap()], place, "{text}");
    }
}

#[test]
fn what_would_take_too_long_or_too_much_is_refused() {
    for (text, cause) in [
        ("range(10 ** 18)".to_owned(), "at most"),
        ("[[0] * 100000] * 100000".to_owned(), "at most"),
        ("'ab' * 2 ** 62".to_owned(), "at most"),
        ("[0 for a in range(99999) for b in range(99999) if 0]".to_owned(), "steps"),
        ("(".repeat(5000), "nested"),
        ("-".repeat(5000) + "1", "nested"),
        ("1".to_owned() + &"+1".repeat(5000), "in a row"),
        (format!("[0 {}]", "for a in [1] ".repeat(5000)), "in a row"),
        (" ".repeat(200_000), "limit"),
        (format!("[a for a in [0] {}]", "for a in [[[a]]] ".repeat(100)), "nested"),
        (format!("{}0{} * 500000", "[".repeat(30), "]".repeat(30)), "at most"),
    ] {
        let error = eval(&text).unwrap_err().to_string();
        assert!(error.contains(cause), "{}: {error}", &text[..12]);
    }
    assert_eq!(eval(&("1".to_owned() + &"+1".repeat(250))).unwrap(), Value::Int(251));
}
