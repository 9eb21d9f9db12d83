//! A markdown table for each work.

use crate::System;
use crate::load::Measured;

pub struct Runs {
    pub system: System,
    pub connections: usize,
    pub runs: Vec<Measured>,
}

impl Runs {
    /// The least, the median and the most.
    fn spread(&self, figure: impl Fn(&Measured) -> u64) -> [u64; 3] {
        let mut figures: Vec<_> = self.runs.iter().map(figure).collect();
        figures.sort_unstable();
        let last = figures.len() - 1;
        [figures[0], (figures[last / 2] + figures[last.div_ceil(2)]) / 2, figures[last]]
    }
}

/// The first of `all` is memhold, which the ratios are for.
pub fn print(work: &str, all: &[Runs]) {
    println!(
        "\n| {work} | Connections | A second (range) | memhold's ratio | p50 µs | p99 µs (range) |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    let own = all[0].spread(|run| run.per_second)[1];
    for each in all {
        let [least, rate, most] = each.spread(|run| run.per_second);
        let [_, p50, _] = each.spread(|run| run.p50_us);
        let [best, p99, worst] = each.spread(|run| run.p99_us);
        println!(
            "| {} | {} | {rate} ({least} to {most}) | {:.2} | {p50} | {p99} ({best} to {worst}) |",
            each.system.name(),
            each.connections,
            own as f64 / rate as f64,
        );
    }
}
