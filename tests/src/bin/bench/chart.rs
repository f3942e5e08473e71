//! The bar chart of CPU per request, as SVG.

use crate::rows::Row;

const GROUPS: [(&str, &[Row]); 2] = [
    ("Forwarding", &[Row::Nginx, Row::Haproxy, Row::Envoy, Row::Plain, Row::Replay]),
    (
        "Checking the order's total in WebAssembly",
        &[Row::EnvoyRule, Row::Filter, Row::Cel, Row::Reused, Row::Fresh, Row::Guarded],
    ),
];
const TITLE: &str = "CPU time per request on one core, in µs (less is better)";
const WIDTH: u32 = 760;
const LINE: u32 = 24;
const BARS_AT: f64 = 320.0;
const LONGEST_BAR: f64 = 385.0;

/// `None` unless `cpu` knows every row of the chart.
pub(crate) fn draw(cpu: impl Fn(Row) -> Option<f64>) -> Option<String> {
    let rows = GROUPS.iter().flat_map(|(_, rows)| rows.iter());
    let most = rows.filter_map(|row| cpu(*row)).fold(0.0, f64::max);
    let mut y = LINE + 4;
    let mut shapes =
        vec![format!(r#"<text x="16" y="{y}" font-size="15" font-weight="bold">{TITLE}</text>"#)];
    for (heading, rows) in GROUPS {
        y += LINE * 3 / 2;
        shapes.push(format!(r#"<text x="16" y="{y}" font-weight="bold">{heading}</text>"#));
        for row in rows {
            y += LINE;
            let (title, value) = (row.title(), cpu(*row)?);
            let (length, top) = (value / most * LONGEST_BAR, y - 13);
            let colour = if title.starts_with("ordergate") { "#1f6feb" } else { "#9aa4af" };
            shapes.extend([
                format!(r#"<text x="16" y="{y}">{title}</text>"#),
                format!(r#"<rect x="{BARS_AT}" y="{top}" width="{length:.0}" height="17" fill="{colour}"/>"#),
                format!(r#"<text x="{:.0}" y="{y}">{value:.0}</text>"#, BARS_AT + length + 6.0),
            ]);
        }
    }
    Some(format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{}" role="img"
     font-family="sans-serif" font-size="13" fill="#1f2328">
<title>{TITLE}</title>
<rect width="100%" height="100%" fill="#fff"/>
{}
</svg>
"##,
        y + LINE,
        shapes.join("\n"),
    ))
}
