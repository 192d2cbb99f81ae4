//! A straight line through places in time, by least squares.

#[derive(Clone, Copy)]
pub struct Line {
    time: f64,
    place: [f64; 2],
    pub velocity: [f64; 2],
    /// The standard error of each component of the velocity. Two places leave none to estimate.
    pub error: Option<f64>,
}

impl Line {
    /// None without two different times.
    pub fn fit(points: &[(f64, [f64; 2])]) -> Option<Self> {
        let count = points.len() as f64;
        let sum = |term: &dyn Fn(f64, [f64; 2]) -> f64| points.iter().map(|&(t, place)| term(t, place)).sum::<f64>();
        let (time, place) = (sum(&|t, _| t) / count, [0, 1].map(|axis| sum(&|_, place| place[axis]) / count));
        let span = Some(sum(&|t, _| (t - time).powi(2))).filter(|&span| span > 0.0)?;
        let velocity = [0, 1].map(|axis| sum(&|t, seen| (t - time) * (seen[axis] - place[axis])) / span);
        let line = Self { time, place, velocity, error: None };
        let misses = sum(&|t, [x, y]| (x - line.at(t)[0]).powi(2) + (y - line.at(t)[1]).powi(2));
        Some(Self { error: (count > 2.0).then(|| (misses / (2.0 * count - 4.0) / span).sqrt()), ..line })
    }

    pub fn at(&self, time: f64) -> [f64; 2] {
        [0, 1].map(|axis| self.place[axis] + self.velocity[axis] * (time - self.time))
    }

    pub fn speed(&self) -> f64 {
        self.velocity[0].hypot(self.velocity[1])
    }
}
