//! Cells of CSV that are safe to open in a spreadsheet, for the command line and the console.

/// A spreadsheet runs a cell that starts with one of these signs as a formula, and not after a `'`.
pub fn cell(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || text.starts_with('\t');
    let guard = if is_formula { "'" } else { "" };
    if text.is_empty() {
        String::new()
    } else {
        format!("\"{guard}{}\"", text.replace('"', "\"\""))
    }
}
