//! The constant-acceleration Kalman filter that follows an object in ballistic flight. Units are pixels and frames, and
//! both axes share one covariance.

/// The process noise: the share of its initial standard deviation by which the acceleration may change in a frame.
const JERK: f64 = 0.1;

/// The estimated position, velocity and acceleration of one object at `frame`.
#[derive(Clone, Copy)]
pub struct KalmanFilter {
    pub frame: i64,
    pub position: [f64; 2],
    pub velocity: [f64; 2],
    pub acceleration: [f64; 2],
    /// The upper triangle of the covariance, row by row.
    covariance: [f64; 6],
    jerk_variance: f64,
    /// The share of the acceleration that fades in a frame, as drag slows the object.
    drag: f64,
}

impl KalmanFilter {
    /// Starts at a position that was measured with `variance`. The velocity is unknown until the first update.
    pub fn new(frame: i64, position: [f64; 2], variance: f64, acceleration: [f64; 2], acceleration_sd: f64) -> Self {
        let covariance = [variance, 0.0, 0.0, 1e7 * variance, 0.0, acceleration_sd * acceleration_sd];
        let jerk_variance = (JERK * acceleration_sd).powi(2);
        Self { frame, position, velocity: [0.0; 2], acceleration, covariance, jerk_variance, drag: 0.0 }
    }

    /// Returns the same filter with an acceleration that never changes.
    pub fn without_jerk(self) -> Self {
        Self { jerk_variance: 0.0, ..self }
    }

    /// Returns the same filter with an acceleration that fades by the share `drag` in each frame.
    pub fn with_drag(self, drag: f64) -> Self {
        Self { drag: drag.clamp(0.0, 0.1), ..self }
    }

    /// The variance of the position along one axis.
    pub fn variance(&self) -> f64 {
        self.covariance[0]
    }

    pub fn acceleration_variance(&self) -> f64 {
        self.covariance[5]
    }

    /// Moves the estimate to an earlier or a later frame.
    pub fn predict(&mut self, frame: i64) {
        let t = (frame - self.frame) as f64;
        let h = t * t / 2.0;
        for axis in 0..2 {
            self.position[axis] += self.velocity[axis] * t + self.acceleration[axis] * h;
            self.velocity[axis] += self.acceleration[axis] * t;
            self.acceleration[axis] *= (1.0 - self.drag * t).clamp(0.0, 2.0);
        }
        let [pp, pv, pa, vv, va, aa] = self.covariance;
        let row = [pp + t * pv + h * pa, pv + t * vv + h * va, pa + t * va + h * aa];
        self.covariance = [
            row[0] + t * row[1] + h * row[2],
            row[1] + t * row[2],
            row[2],
            vv + 2.0 * t * va + t * t * aa,
            va + t * aa,
            aa + self.jerk_variance * t.abs(),
        ];
        self.frame = frame;
    }

    /// Corrects the estimate with a position that was measured with `variance`.
    pub fn update(&mut self, position: [f64; 2], variance: f64) {
        let [pp, pv, pa, vv, va, aa] = self.covariance;
        let [p, v, a] = [pp, pv, pa].map(|c| c / (pp + variance));
        for (axis, measured) in position.into_iter().enumerate() {
            let innovation = measured - self.position[axis];
            self.position[axis] += p * innovation;
            self.velocity[axis] += v * innovation;
            self.acceleration[axis] += a * innovation;
        }
        self.covariance = [p * variance, v * variance, a * variance, vv - v * pv, va - v * pa, aa - a * pa];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_parabola_is_predicted_in_both_directions_of_time() {
        let parabola = |frame: i64| [3.0 + 20.0 * frame as f64, 0.25 * (frame as f64).powi(2)];
        let mut filter = KalmanFilter::new(0, parabola(0), 0.01, [0.0; 2], 100.0).without_jerk();
        for frame in [1, 2, 4, 5, 9] {
            filter.predict(frame);
            filter.update(parabola(frame), 0.01);
        }
        for frame in [15, -3] {
            filter.predict(frame);
            let [x, y] = parabola(frame);
            assert!((filter.position[0] - x).hypot(filter.position[1] - y) < 1e-4, "{:?}", filter.position);
        }
    }

    #[test]
    fn with_no_acceleration_the_variance_is_that_of_a_least_squares_line() {
        let mut filter = KalmanFilter::new(0, [0.0; 2], 1.0, [0.0; 2], 0.0);
        for frame in 1..5 {
            filter.predict(frame);
            filter.update([0.0; 2], 1.0);
        }
        // At the last of n points, a fitted line has the variance (4n - 2) / (n (n + 1)).
        assert!((filter.variance() - 18.0 / 30.0).abs() < 1e-6, "{}", filter.variance());
    }
}
