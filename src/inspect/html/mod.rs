//! `results/report.html`: one page that holds its data, its code and Chart.js, and loads nothing.

mod code;
mod data;
mod history;

use std::io::Write;

use anyhow::Result;

pub use data::ReportPage;

const SCRIPTS: [&str; 12] = [
    include_str!("vendor/chart.umd.min.js"),
    include_str!("page/elements.js"),
    include_str!("page/address.js"),
    include_str!("page/filter.js"),
    include_str!("page/table.js"),
    include_str!("page/charts.js"),
    include_str!("page/graph.js"),
    include_str!("page/plots.js"),
    include_str!("page/diff.js"),
    include_str!("page/reasons.js"),
    include_str!("page/target.js"),
    include_str!("page/main.js"),
];

impl ReportPage {
    pub fn write(&self, page: &mut dyn Write) -> Result<()> {
        // Escaping `<` keeps a user's text from closing the script element that holds the data.
        let data = serde_json::to_string(self)?.replace('<', "\\u003c");

        page.write_all(include_bytes!("page/head.html"))?;
        writeln!(page, "<style>\n{}</style>", include_str!("page/style.css"))?;
        writeln!(page, "<!--\n{}-->", include_str!("vendor/LICENSE.md"))?;
        writeln!(page, "<script id=\"data\" type=\"application/json\">{data}</script>")?;
        SCRIPTS.iter().try_for_each(|script| writeln!(page, "<script>\n{script}</script>"))?;
        Ok(())
    }
}
