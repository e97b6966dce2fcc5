//! Reads a table of numbers from text, as spreadsheets, pandas and `numpy.savetxt` write it.

use anyhow::{Error, Result, anyhow, bail, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};
use graphrun_kernels::Element;

use super::types::{Array, FileKind};
use crate::input::encoding;

const MOST_BYTES: usize = 128 << 20;
/// How much of a file is looked at to tell whether it is text, and what separates its cells.
const SAMPLE_BYTES: usize = 1 << 16;
/// How many rows of titles and names may come before the numbers.
const MOST_TITLES: usize = 100;
/// These stand for a missing number, so they must not pass for the name of a column.
const MISSING: [&str; 5] = ["NA", "N/A", "#N/A", "null", "None"];

pub fn recognises(file: &[u8]) -> bool {
    let sample = encoding::decode(&file[..file.len().min(SAMPLE_BYTES)]);
    let is_binary = |c: char| c.is_ascii_control() && !"\t\n\r\x0c\x1a".contains(c);
    !sample.contains(is_binary) && sample.contains(|c: char| c.is_ascii_digit())
}

/// Whether a file ends in lines of numbers, which no array's bytes do by chance.
pub fn ends_in_numbers(file: &[u8]) -> bool {
    let end = &file[file.len().saturating_sub(64)..];
    let is_usual = |byte: &u8| byte.is_ascii_digit() || b".,;eE+-\" \t\r\n".contains(byte);
    end.len() >= 8 && end.ends_with(b"\n") && end.iter().all(is_usual)
}

/// A single row or column gives an array with one axis.
pub fn decode(file: &[u8]) -> Result<(Array, FileKind)> {
    ensure!(
        file.len() <= MOST_BYTES,
        "a table as text may have at most {} MiB; save it with numpy.save",
        MOST_BYTES >> 20
    );
    let text = encoding::decode(file).replace('−', "-");
    let mut table = Table::new(separator(&text));
    for record in records(text.trim_end_matches('\x1a'), table.separator) {
        table.add(&record).map_err(|cause| at_line(&text, &record, cause))?;
    }
    table.finish()
}

fn records(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    // The reader cannot fail on text in memory when rows may have any length.
    builder.from_reader(text.as_bytes()).into_records().flatten()
}

/// The separator that finds the most numbers. In a tie, a comma is taken for a decimal mark.
fn separator(text: &str) -> u8 {
    let sample = &text[..text.floor_char_boundary(SAMPLE_BYTES)];
    let numbers = |separator: &u8| {
        let count = |row: StringRecord| row.iter().filter(|cell| is_number(cell)).count();
        let rows = records(sample, *separator).filter(|row| !row.as_slice().starts_with('#'));
        rows.map(count).sum::<usize>()
    };
    b" ,\t;".iter().copied().max_by_key(numbers).unwrap_or(b',')
}

fn is_number(cell: &str) -> bool {
    cell.replacen(',', ".", 1).parse::<f64>().is_ok()
}

fn at_line(text: &str, record: &StringRecord, cause: Error) -> Error {
    let start = record.position().map_or(0, |position| position.byte() as usize);
    let rest = text[text.floor_char_boundary(start)..].trim_start_matches(['\r', '\n']);
    let before = &text[..text.len() - rest.len()];
    let line = 1 + before.matches('\n').count().max(before.matches('\r').count());
    anyhow!("line {line}: {cause}")
}

/// Whether these cells are 0, 1, 2 and so on, which pandas writes for columns without names.
fn are_positions(cells: &[&str]) -> bool {
    cells.iter().enumerate().all(|(position, cell)| cell.parse() == Ok(position))
}

#[derive(Default)]
struct Table {
    separator: u8,
    titles: usize,
    /// The last row before the numbers.
    header: Vec<String>,
    /// How many cells of each row come before its numbers: a margin, or pandas' index.
    skipped: usize,
    has_index: bool,
    starts_with_positions: bool,
    rows: usize,
    columns: usize,
    /// Whole numbers stay exact until the first other number moves them all to `reals`.
    wholes: Vec<i128>,
    reals: Vec<f64>,
    has_point: bool,
    has_comma: bool,
}

impl Table {
    fn new(separator: u8) -> Self {
        Self { separator, ..Self::default() }
    }

    fn add(&mut self, record: &StringRecord) -> Result<()> {
        let is_aligned = self.separator == b' ';
        let mut cells = Vec::from_iter(record.iter().filter(|c| !(is_aligned && c.is_empty())));
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        let Some(margin) = cells.iter().position(|cell| !cell.is_empty()) else { return Ok(()) };
        // A spreadsheet's errors, such as #N/A and #DIV/0!, are no comments.
        let first = cells[margin];
        let is_comment = first.starts_with('#')
            && !MISSING.contains(&first)
            && (first.contains(' ') || !first.ends_with(['!', '?']));
        if is_comment || cells == self.header {
            return Ok(());
        }
        if self.rows == 0 {
            let is_data = |cell: &&str| is_number(cell) || MISSING.contains(cell);
            let is_title = !cells.iter().any(is_data)
                && !first.starts_with(|c: char| c.is_ascii_digit() || c == '#');
            if is_title || (margin == 1 && !self.has_names() && are_positions(&cells[1..])) {
                self.titles += 1;
                ensure!(self.titles <= MOST_TITLES, "the first {MOST_TITLES} rows have no numbers");
                self.header = cells.into_iter().map(String::from).collect();
                return Ok(());
            }
            self.start(&cells, margin)?;
        }
        let (before, numbers) = cells.split_at(self.skipped.min(cells.len()));
        let has_margin = self.has_index || before.iter().all(|cell| cell.is_empty());
        ensure!(
            has_margin && numbers.len() == self.columns,
            "this row has a length of {}, and the first row of numbers of {}; make all rows equally long",
            if has_margin { numbers.len() } else { cells.len() },
            self.columns
        );
        let is_real = |cell: &&str| cell.parse::<i128>().is_err();
        ensure!(
            !(self.rows == 1 && self.starts_with_positions && numbers.iter().all(is_real)),
            "the row above may be numbers or pandas' names for the columns; \
             remove that row, or write its 0 as 0.0"
        );
        self.rows += 1;
        numbers.iter().try_for_each(|cell| self.add_number(cell))
    }

    fn has_names(&self) -> bool {
        self.header.iter().filter(|name| !name.is_empty()).count() > 1
    }

    /// Takes the table's layout from its first row of numbers.
    fn start(&mut self, cells: &[&str], margin: usize) -> Result<()> {
        self.has_index =
            margin == 0 && self.header.len() == cells.len() && self.header[0].is_empty();
        self.skipped = margin + usize::from(self.has_index);
        self.columns = cells.len() - self.skipped;
        self.starts_with_positions = !self.has_names() && cells.len() > 1 && are_positions(cells);
        let is_whole = |cell: &&str| cell.parse::<i128>().is_ok();
        if self.separator == b',' && self.header.len() == 1 && cells.len() == 2 {
            ensure!(
                !cells.iter().all(is_whole),
                "`{}` may be one number or two; write a decimal point, or name both columns",
                cells.join(",")
            );
        }
        Ok(())
    }

    fn add_number(&mut self, cell: &str) -> Result<()> {
        if let Ok(whole) = cell.parse::<i128>()
            && self.reals.is_empty()
        {
            self.wholes.push(whole);
            return Ok(());
        }
        let shown = &cell[..cell.floor_char_boundary(40)];
        ensure!(!cell.is_empty(), "a cell is empty; write a number or nan in it");
        let Ok(real) = cell.replacen(',', ".", 1).parse::<f64>() else {
            bail!(
                "`{shown}` is no number; below its header, the table may hold only plain numbers"
            );
        };
        // Where semicolons separate the cells, the comma is the decimal mark.
        let is_unclear = |(whole, rest): (&str, &str)| {
            self.separator != b';' && rest.len() == 3 && !whole.trim_matches('-').starts_with('0')
        };
        let is_unclear = !self.has_comma && cell.split_once(',').is_some_and(is_unclear);
        self.has_comma |= cell.contains(',');
        self.has_point |= cell.contains('.');
        ensure!(
            !(is_unclear || (self.has_comma && self.has_point)),
            "the mark in `{shown}` may be for decimals or for thousands; \
             write decimal points, and no marks for thousands"
        );
        ensure!(
            real.is_finite() || !cell.contains(|c: char| c.is_ascii_digit()),
            "`{shown}` is too large for any type"
        );
        self.reals.extend(std::mem::take(&mut self.wholes).into_iter().map(|whole| whole as f64));
        self.reals.push(real);
        Ok(())
    }

    fn finish(self) -> Result<(Array, FileKind)> {
        let Self { rows, columns, wholes, reals, .. } = self;
        ensure!(rows > 0, "it is text, but has no row of numbers");
        let holds_all = |element: &Element| {
            let (least, most) = element.integer_range().unwrap_or_default();
            reals.is_empty() && wholes.iter().all(|whole| (least..=most).contains(whole))
        };
        let (element, bytes) = match [Element::I64, Element::U64].into_iter().find(holds_all) {
            Some(element) => {
                (element, wholes.iter().flat_map(|&whole| (whole as u64).to_le_bytes()).collect())
            }
            None => {
                let numbers = wholes.iter().map(|&whole| whole as f64).chain(reals);
                (Element::F64, Element::F64.encode(numbers))
            }
        };
        let shape = if rows.min(columns) == 1 { vec![rows * columns] } else { vec![rows, columns] };
        Ok((Array { element: element.into(), shape, bytes }, FileKind::Text { rows, columns }))
    }
}
