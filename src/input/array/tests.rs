//! Each format gives the right numbers, or an error that names the cause.

use graphrun_kernels::Element::{BF16, F16, F32, F64, I64, U8, U16, U64};

use super::*;
use crate::fuzz::{damaged, fuzz};

fn npy(header: &str, body: &[u8]) -> Vec<u8> {
    [npy::MAGIC, &[1, 0, header.len() as u8 + 1, 0], header.as_bytes(), b"\n", body].concat()
}

#[test]
fn both_formats_give_back_what_was_written() {
    let array =
        Array { element: Element::U8.into(), shape: vec![2, 3], bytes: vec![1, 2, 3, 4, 5, 250] };
    for format in [Format::Npy, Format::Png] {
        assert_eq!(Array::decode(array.clone().encode(format).unwrap()).unwrap(), array);
    }
}

#[test]
fn fortran_order_and_big_endian_are_converted() {
    let file = npy(
        "{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }",
        &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 1, 0],
    );
    let array = Array::decode(file).unwrap();
    assert_eq!(Vec::from_iter(array.numbers()), [1.0, 2.0, 3.0, 4.0, 5.0, 256.0]);
}

#[test]
fn a_short_or_foreign_file_is_refused() {
    let error = |file| format!("{:#}", Array::decode(file).unwrap_err());
    assert!(
        error(npy("{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }", &[0; 7]))
            .contains("8 bytes, but 7 follow")
    );
    assert!(
        error(npy("{'descr': '<U2', 'fortran_order': False, 'shape': (1,), }", &[0; 8]))
            .contains("<U2")
    );
    assert!(error(b"1,2,3".to_vec()).contains("neither"));
}

#[test]
fn every_kind_of_pnm_is_read_as_grey() {
    let pam = b"P7\nWIDTH 2\nHEIGHT 1\nDEPTH 2\nMAXVAL 255\nTUPLTYPE GRAYSCALE_ALPHA\nENDHDR\n\x07\x00\x09\x80";
    for (file, pixels) in [
        (&b"P1 2 1\n01"[..], [255, 0]),
        (b"P2\n# 1 2\n2\t1 #\n15\n1\r\n 15\r\n", [17, 255]),
        (b"P3 2 1 255 255 0 0 0 0 255", [76, 29]),
        (b"P4 2 1\n\x80", [0, 255]),
        (b"P5 2 1 65535\n\x00\x80\x00\x81", [0, 1]),
        (b"P5 2 1 1023\n\x02\x00\x03\xff", [128, 255]),
        (b"P6 2 1 255\n\x00\xff\x00\x09\x09\x09", [150, 9]),
        (pam, [7, 9]),
    ] {
        let Array { shape, bytes, .. } = Array::decode(file.into()).unwrap();
        assert_eq!((shape, bytes), (vec![1, 2], pixels.into()), "{}", file.escape_ascii());
    }
}

#[test]
fn a_png_with_wide_colours_and_alpha_is_read_as_grey() {
    let samples = vec![0xffff_u16, 0, 0, 0, 0x0981, 0x0981, 0x0981, 0x8000];
    let picture = image::ImageBuffer::<image::Rgba<u16>, _>::from_raw(2, 1, samples).unwrap();
    let mut file = std::io::Cursor::new(Vec::new());
    picture.write_to(&mut file, image::ImageFormat::Png).unwrap();
    assert_eq!(Array::decode(file.into_inner()).unwrap().bytes, [76, 9]);
}

#[test]
fn a_cut_off_image_is_refused() {
    let array = Array { element: Element::U8.into(), shape: vec![2, 2], bytes: vec![1, 2, 3, 4] };
    let png = array.encode(Format::Png).unwrap();
    let pam = b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 2\nMAXVAL 9\nENDHDR\n12";
    for file in [&png[..45], b"P1 2 1 01", b"P2 2 1 9 1 2", b"P4 9 1 ab", b"P6 1 1 9 abc", pam] {
        for length in 0..file.len() {
            assert!(Array::decode(file[..length].into()).is_err(), "{:?}", &file[..length]);
        }
    }
}

fn read(file: impl AsRef<[u8]>) -> Result<Array> {
    let member = Member { given: None, default: "x", keys: &["member", "raw"] };
    Ok(Array::of_user_file(file.as_ref().into(), &member)?.0)
}

fn content(array: Array) -> (Option<Element>, Vec<usize>, Vec<f64>) {
    (array.element.as_number(), array.shape.clone(), array.numbers().collect())
}

fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

const TENSORS: &str = r#"{"__metadata__":{"format":"pt"},"w":{"dtype":"U8","shape":[1],"data_offsets":[0,1]},
    "x":{"dtype":"BF16","shape":[1,2],"data_offsets":[1,5]}}  "#;

#[test]
fn a_picture_keeps_its_depth_and_gives_the_channels_asked_for() {
    let colour = b"P3 1 1 1023 1000 0 3";
    for (file, channels, element, numbers) in [
        (&b"P5 1 1 65535\n\x01\x02"[..], 1, U16, &[258.0][..]),
        (colour, 1, U16, &[299.0]),
        (colour, 3, U16, &[1000.0, 0.0, 3.0]),
        (colour, 4, U16, &[1000.0, 0.0, 3.0, 1023.0]),
        (b"P2 1 1 255 7", 2, U8, &[7.0, 255.0]),
        (b"P2 1 1 255 7", 3, U8, &[7.0; 3]),
    ] {
        let shape = [1, 1, channels][..channels.min(2) + 1].to_vec();
        let array = Array::of_picture(file, channels).unwrap();
        assert_eq!(content(array), (Some(element), shape, numbers.into()));
    }
}

#[test]
fn a_table_is_the_same_however_it_was_saved() {
    for file in [
        "1.5,2\n-3,4e1",
        "\u{feff}P1,P2\r\n1.5, 2\r\n\r\n-3, 40\r\n,\r\n",
        "Run 3;;\n;a;b\n;1,5;2\n;−3;40;\n",
        "# made by savetxt, 2 rows\n 1.5e+00  2.0e+00\n-3.0e+00  4.0e+01\n",
        "a\tb\r1,5\t2\ra\tb\r\"-3\"\t40\r",
        ",0,1\n0,1.5,2\n1,-3,40\n",
        ",a,b\nfirst,1.5,2\nsecond,-3,40\n",
    ] {
        let expected = (Some(F64), vec![2, 2], vec![1.5, 2.0, -3.0, 40.0]);
        assert_eq!(content(read(file).expect(file)), expected, "{file}");
    }
    assert_eq!(content(read("n\n1\n-2\n").unwrap()), (Some(I64), vec![2], vec![1.0, -2.0]));
    assert_eq!(read("18446744073709551615").unwrap().bytes, [255; 8]);
}

#[test]
fn a_file_that_would_be_misread_is_refused_with_its_cause() {
    for (file, cause) in [
        (&b"1,2\n\n3\n"[..], "line 3: this row has a length of 1"),
        (b"1,,2\n", "a cell is empty"),
        (b"1,x\n3,4\n", "line 1: `x` is no number"),
        (b"1\n#N/A\n", "`#N/A` is no number"),
        (b"1.234;2,5\n", "thousands"),
        (b"1,234\t2\n", "thousands"),
        (b"weight\n1,5\n2,5\n", "one number or two"),
        (b"0,1\n0.5,1.5\n", "pandas"),
        (b"1e999", "too large"),
        (b"", "empty"),
        (b"\0\0\x80\x3f", "raw = true"),
        (b"\x80\x02\x8a\x0al", "safetensors.torch.save_file"),
        (&safetensors(TENSORS, &[0; 4]), "lacks them"),
        (&safetensors(&TENSORS.replace("\"x\"", "\"y\""), &[0; 5]), "one of: w, y"),
        (b"\0\0\0\x7f\0\0\0\0{", "the limit"),
    ] {
        let error = format!("{:#}", read(file).expect_err(cause));
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_tensor_is_found_by_its_name() {
    let array = read(safetensors(TENSORS, &[9, 0x80, 0x3f, 0, 0xc0])).unwrap();
    assert_eq!(content(array), (Some(BF16), vec![1, 2], vec![1.0, -2.0]));
}

#[test]
fn a_conversion_overflows_exactly_beyond_the_range() {
    for (number, to, overflows) in [
        (65504.0, F16, false),
        (65520.0, F16, true),
        (1e39, F32, true),
        (f64::INFINITY, F32, false),
        (f64::NAN, U8, true),
        (255.5, U8, false),
        (-1.0, U64, true),
        (2f64.powi(63), I64, true),
    ] {
        assert_eq!(F64.first_overflow(&number.to_le_bytes(), to).is_some(), overflows, "{number}");
    }
    assert_eq!(U64.first_overflow(&i64::MAX.to_le_bytes(), I64), None);
}

#[test]
fn a_damaged_file_is_refused_or_has_the_size_that_it_says() {
    let tensors = safetensors(TENSORS, &[1; 5]);
    let tables =
        ["Title\n,a,b\n0,1.5,2\n1,\"3\",nan\n", "# c\r\nx;y\r\n1,5;2\r\n3;4\r\n", "1 2\n3 4"];
    fuzz(300, |random| {
        let files = tables.iter().map(|table| table.as_bytes()).chain([&tensors[..]]);
        let mut arrays = Vec::from_iter(files.map(|file| read(damaged(random, file))));
        let picture = damaged(random, b"P3 2 1 1023 1000 0 3 4 5 6");
        if picture::recognises(&picture) {
            arrays.extend((1..=4).map(|channels| Array::of_picture(&picture, channels)));
        }
        for array in arrays.into_iter().flatten() {
            assert_eq!(array.bytes.len(), array.kind().bytes());
        }
    });
}
