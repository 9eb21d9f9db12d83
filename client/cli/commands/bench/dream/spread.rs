//! What repeated runs say about a figure.

use serde::Serialize;

/// Student's t for a two-sided interval of 95%, from 1 degree of freedom on.
const T: [f64; 19] = [
    12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228, 2.201, 2.179, 2.160,
    2.145, 2.131, 2.120, 2.110, 2.101, 2.093,
];
pub const MOST_RUNS: usize = T.len() + 1;

#[derive(Serialize)]
pub struct Spread {
    pub mean: f64,
    /// The 95% confidence interval of the mean, within what the figure can be. One run gives none.
    pub interval: Option<[f64; 2]>,
}

impl Spread {
    pub fn of(values: &[f64], most: f64) -> Self {
        let count = values.len() as f64;
        let mean = values.iter().sum::<f64>() / count;
        let variance =
            values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let margin = values
            .len()
            .checked_sub(2)
            .and_then(|at| T.get(at))
            .map(|t| t * (variance / count).sqrt());
        Self {
            mean,
            interval: margin.map(|margin| [(mean - margin).max(0.0), (mean + margin).min(most)]),
        }
    }
}

impl std::fmt::Display for Spread {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.interval {
            Some([low, high]) => write!(f, "{:.1} ({low:.1} to {high:.1})", self.mean),
            None => write!(f, "{}", self.mean),
        }
    }
}
