//! Bars side by side, as SVG.

use std::fmt::{self, Write as _};

use crate::samples::Samples;

const LABELS: f64 = 175.0;
const PANEL: f64 = 235.0;
const MAX_BAR_WIDTH: f64 = 180.0;
const TOP: f64 = 52.0;
const ROW: f64 = 28.0;

pub struct Panel<'a> {
    pub title: &'a str,
    pub better: &'a str,
    /// One for each name.
    pub bars: Vec<&'a Samples>,
}

/// A bar is a median, and its line runs from the least to the most.
pub fn draw(names: &[&str], own: &str, panels: &[Panel<'_>]) -> Result<String, fmt::Error> {
    let lefts = (0..).map(|index: u8| LABELS + PANEL * f64::from(index));
    let rows = (0..).map(|index: u8| TOP + ROW * f64::from(index));
    let width = lefts.clone().nth(panels.len()).unwrap_or_default();
    let height = rows.clone().nth(names.len()).unwrap_or_default() + 6.0;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' \
         font-family='sans-serif' font-size='13' fill='#1f2328'>\n\
         <rect width='{width}' height='{height}' fill='#fff'/>\n"
    );
    for (name, y) in names.iter().zip(rows.clone()) {
        let (x, y) = (LABELS - 10.0, y + 14.0);
        writeln!(svg, "<text x='{x}' y='{y}' text-anchor='end'>{name}</text>")?;
    }
    for (Panel { title, better, bars }, left) in panels.iter().zip(lefts) {
        writeln!(svg, "<text x='{left}' y='20' font-weight='bold'>{title}</text>")?;
        writeln!(svg, "<text x='{left}' y='38' fill='#59636e'>{better} is better</text>")?;
        let scale = MAX_BAR_WIDTH / bars.iter().map(|bar| bar.most()).fold(f64::EPSILON, f64::max);
        for ((bar, name), y) in bars.iter().zip(names).zip(rows.clone()) {
            if bar.is_empty() {
                continue;
            }
            let colour = if name.starts_with(own) { "#d9661f" } else { "#b6c2cf" };
            let (length, from, to) =
                (bar.median() * scale, left + bar.least() * scale, left + bar.most() * scale);
            let label = Samples::from_iter([bar.median()]);
            writeln!(
                svg,
                "<rect x='{left}' y='{y}' width='{length:.1}' height='19' fill='{colour}'/>\
                 <path d='M{from:.1} {}H{to:.1}' stroke='#1f2328'/><text x='{:.1}' y='{}'>{label}</text>",
                y + 9.5,
                to + 6.0,
                y + 14.0,
            )?;
        }
    }
    Ok(svg + "</svg>\n")
}
